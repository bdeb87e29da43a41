// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {Entries} from "../src/libraries/Entries.sol";
import {Account} from "../src/libraries/Evidence.sol";
import {Merkle} from "../src/libraries/Merkle.sol";
import {WeightedSum} from "../src/libraries/WeightedSum.sol";
import {Opening} from "../src/Types.sol";

/// @dev Exposes the libraries to the shared test vectors.
contract Harness {
    function judged(uint256 good, uint256 bad, uint256 clock, uint256 conduct, uint256 present)
        external
        pure
        returns (uint256, uint256, uint256)
    {
        Account account = Account.wrap(bad << 216 | good << 176 | clock << 144).judged(conduct, 0, present);
        return (account.good(), account.bad(), account.clock());
    }

    function add(uint256 length, bytes[] calldata updates, uint256[] calldata weights)
        external
        pure
        returns (int256[] memory sums)
    {
        sums = new int256[](length);
        for (uint256 index = 0; index < updates.length; ++index) {
            WeightedSum.add(sums, updates[index], weights[index]);
        }
    }

    function steps(int256[] calldata sums, bytes calldata old, bytes calldata next) external pure returns (bool) {
        return WeightedSum.steps(sums, old, next);
    }

    function proves(Opening calldata opening, bytes32 root, uint256 index, uint256 leaves) external pure returns (bool) {
        return Merkle.proves(opening, root, index, leaves);
    }

    function isSigned(bytes calldata entry, bytes32 separator, uint32 task, uint32 round, bytes32 baseRoot)
        external
        view
        returns (bool)
    {
        return Entries.firstInvalid(entry, entry.length, separator, task, round, baseRoot) == entry.length;
    }
}
