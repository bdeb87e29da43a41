// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

/// @dev A version 1 CID with a SHA-256 digest.
struct Cid {
    uint8 codec;
    bytes32 digest;
}

uint8 constant RAW_CODEC = 0x55;
uint8 constant DAG_PB_CODEC = 0x70;

/// @dev What an operator commits to by publishing. The escrow is `rounds * reward`.
struct Terms {
    address operator;
    address coordinator;
    Cid spec;
    Cid model;
    bytes32 modelRoot;
    uint32 chunks;
    uint8 sections;
    bool linear;
    uint32 rounds;
    uint48 reward;
    uint16 minUpdates;
    uint32 window;
    uint96 bond;
}

enum Status {
    Unknown,
    Running,
    Finished,
    Halted
}

/// @dev Fields are ordered so that a settlement touches few storage slots.
struct Task {
    address operator;
    uint32 window;
    uint32 rounds;
    uint16 minUpdates;
    uint8 sections;
    bool linear;
    address coordinator;
    uint48 reward;
    uint32 chunks;
    Status status;
    // The open round. Void rounds take a number, but are not among the `completed`.
    uint32 round;
    uint32 completed;
    // How far a split settlement has come.
    uint16 recorded;
    bool recordedVoid;
    uint48 recordedPay;
    // The last settlement, or else the publication.
    uint40 settledAt;
    uint40 noticedAt;
    uint32 openChallenges;
    uint96 escrow;
    uint96 bond;
    uint64 publishedBlock;
    bytes32 modelRoot;
    bytes32 head;
    bytes32 recordedRoot;
    // What a halted task owes, in equal shares, to those it wronged.
    uint96 compensation;
    uint32 wronged;
    uint40 haltedAt;
    bool owesOpenRound;
}

/// @dev How a round ended.
struct Outcome {
    Cid report;
    Cid model;
    bytes32 modelRoot;
    bool void;
    bool last;
}

/// @dev What disputes need of a settled round. Only its hash is stored, and an event gives the rest.
struct RoundRecord {
    bytes32 baseRoot;
    bytes32 modelRoot;
    bytes32 entriesRoot;
    uint16 count;
    bool void;
    uint40 settledAt;
}

/// @dev One page of a round's entries, with the hashes of all its pages.
struct PageProof {
    bytes32[] pageHashes;
    bytes page;
}

struct Submission {
    uint32 task;
    uint32 round;
    address author;
    bytes32 baseRoot;
    Cid update;
    bytes32 updateRoot;
    uint32 rows;
}

struct Receipt {
    Submission submission;
    uint32 number;
    bytes signature;
}

/// @dev The bytes that hash to a Merkle leaf, and the siblings on its way to the root.
struct Opening {
    bytes leaf;
    bytes32[] siblings;
}
