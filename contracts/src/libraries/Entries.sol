// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {DAG_PB_CODEC, PageProof, RAW_CODEC, RoundRecord, Submission} from "../Types.sol";
import {Account} from "./Evidence.sol";
import {Messages} from "./Messages.sol";

/// @dev A round's entries, packed, in pages of 128. An entry is, in bytes: author (20), rows (4),
/// pay (6), update codec (1), conduct (1), update digest (32), update root (32), signature (65),
/// and a weight (5) for each section.
///
/// The root folds the pages' hashes, so settling does no hashing for each entry. The rare dispute
/// pays for that by showing a whole page.
library Entries {
    uint256 internal constant PAGE = 128;
    uint256 private constant WEIGHTS_AT = 161;
    uint256 private constant WEIGHT_BYTES = 5;
    uint256 private constant HALF_ORDER = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0;
    uint256 private constant PAY_AND_CONDUCT = 0xFFFFFFFFFFFF00FF;

    error EntriesBadProof();
    error EntriesVoidRoundJudged();

    function size(uint256 sections) internal pure returns (uint256) {
        return WEIGHTS_AT + WEIGHT_BYTES * sections;
    }

    function fold(bytes32 root, bytes32 pageHash) internal pure returns (bytes32) {
        return keccak256(abi.encode(root, pageHash));
    }

    /// @dev The offset of the first entry that is malformed or not signed by its author, or else the
    /// page's length. In assembly, because a round waits for this loop.
    function firstInvalid(
        bytes calldata page,
        uint256 stride,
        bytes32 separator,
        uint32 task,
        uint32 round,
        bytes32 baseRoot
    ) internal view returns (uint256 offset) {
        bytes memory message = abi.encode(Messages.SUBMISSION, task, round, 0, baseRoot, 0, 0, 0, 0);
        bytes memory envelope = abi.encodePacked(hex"1901", separator, bytes32(0));
        assembly ("memory-safe") {
            let input := mload(0x40)
            let entry := page.offset
            for { let end := add(entry, page.length) } lt(entry, end) { entry := add(entry, stride) } {
                let word := calldataload(entry)
                let codec := byte(30, word)
                mstore(add(message, 0x80), shr(96, word))
                mstore(add(message, 0xc0), codec)
                calldatacopy(add(message, 0xe0), add(entry, 32), 64)
                mstore(add(message, 0x120), and(shr(64, word), 0xffffffff))
                mstore(add(envelope, 0x42), keccak256(add(message, 0x20), 0x120))

                mstore(input, keccak256(add(envelope, 0x20), 0x42))
                mstore(add(input, 0x20), byte(0, calldataload(add(entry, 160))))
                calldatacopy(add(input, 0x40), add(entry, 96), 64)
                pop(staticcall(gas(), 1, input, 0x80, 0, 0x20))

                // A signature that recovers nobody returns no data.
                let unsigned := or(iszero(returndatasize()), xor(mload(0), shr(96, word)))
                let mirrored := gt(mload(add(input, 0x60)), HALF_ORDER)
                let unknownCodec := mul(xor(codec, RAW_CODEC), xor(codec, DAG_PB_CODEC))
                if or(or(unsigned, mirrored), or(unknownCodec, gt(byte(31, word), 2))) { break }
            }
            offset := sub(entry, page.offset)
        }
    }

    /// @dev Adds each entry's conduct and pay to its author's account, and returns the total pay.
    function credit(bytes calldata page, uint256 stride, mapping(address => Account) storage accounts, uint256 clock)
        internal
        returns (uint256 total)
    {
        // A page has 128 entries at most, each paid under 2**48.
        unchecked {
            for (uint256 offset = 0; offset < page.length; offset += stride) {
                uint256 word = _firstWord(page, offset);
                address author = address(uint160(word >> 96));
                uint256 pay = uint48(word >> 16);
                accounts[author] = accounts[author].judged(word & 0xff, pay, clock);
                total += pay;
            }
        }
    }

    function checkUnjudged(bytes calldata page, uint256 stride) internal pure {
        for (uint256 offset = 0; offset < page.length; offset += stride) {
            require(_firstWord(page, offset) & PAY_AND_CONDUCT == 0, EntriesVoidRoundJudged());
        }
    }

    /// @dev Checks that the proof shows the page that holds entry `number` of the round.
    function checkPage(PageProof calldata proof, RoundRecord calldata record, uint256 number) internal pure {
        bytes32 root = 0;
        for (uint256 index = 0; index < proof.pageHashes.length; ++index) {
            root = fold(root, proof.pageHashes[index]);
        }
        require(root == record.entriesRoot, EntriesBadProof());
        require(keccak256(proof.page) == proof.pageHashes[number / PAGE], EntriesBadProof());
    }

    /// @dev Entry `number` of the round, from the page that holds it.
    function entryAt(bytes calldata page, uint256 sections, uint256 number) internal pure returns (bytes calldata) {
        uint256 start = (number % PAGE) * size(sections);
        return page[start:start + size(sections)];
    }

    /// @dev Ignores the signature: an author can make many for one submission.
    function records(bytes calldata entry, Submission calldata submission) internal pure returns (bool) {
        return address(bytes20(entry[:20])) == submission.author && uint32(bytes4(entry[20:24])) == submission.rows
            && uint8(entry[30]) == submission.update.codec && bytes32(entry[32:64]) == submission.update.digest
            && updateRoot(entry) == submission.updateRoot;
    }

    function updateRoot(bytes calldata entry) internal pure returns (bytes32) {
        return bytes32(entry[64:96]);
    }

    function weight(bytes calldata entry, uint256 section) internal pure returns (uint40) {
        uint256 start = WEIGHTS_AT + WEIGHT_BYTES * section;
        return uint40(bytes5(entry[start:start + WEIGHT_BYTES]));
    }

    function _firstWord(bytes calldata page, uint256 offset) private pure returns (uint256 word) {
        assembly ("memory-safe") {
            word := calldataload(add(page.offset, offset))
        }
    }
}
