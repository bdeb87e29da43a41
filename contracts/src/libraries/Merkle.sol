// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {Opening} from "../Types.sol";

/// @dev The SHA-256 trees of `fedsense.wire.merkle`. Their depth is fixed by the number of leaves,
/// so an inner node cannot pass for a leaf.
library Merkle {
    function proves(Opening calldata opening, bytes32 root, uint256 index, uint256 leaves)
        internal
        pure
        returns (bool)
    {
        uint256 depth = opening.siblings.length;
        if (index >= leaves || leaves > 1 << depth || 2 * leaves <= 1 << depth) return false;
        bytes32 node = sha256(opening.leaf);
        for (uint256 height = 0; height < depth; ++height) {
            bytes32 sibling = opening.siblings[height];
            node = sha256((index >> height) & 1 == 0 ? abi.encode(node, sibling) : abi.encode(sibling, node));
        }
        return node == root;
    }
}
