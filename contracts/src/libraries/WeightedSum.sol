// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

/// @dev For each coordinate, `new = clamp_int32(old + floor(sum(weight * value) / 2**22))`.
library WeightedSum {
    uint256 private constant WEIGHT_BITS = 22;

    error WeightedSumWrongLength();

    /// @dev `values` are little-endian 16-bit integers.
    function add(int256[] memory sums, bytes calldata values, uint256 weight) internal pure {
        require(values.length == 2 * sums.length, WeightedSumWrongLength());
        // 2**16 entries, with weights under 2**40 and values within 2**15, stay within 2**71.
        assembly ("memory-safe") {
            let sum := sums
            let end := add(values.offset, values.length)
            for { let cursor := values.offset } lt(cursor, end) { cursor := add(cursor, 2) } {
                let word := calldataload(cursor)
                let value := signextend(1, or(byte(0, word), shl(8, byte(1, word))))
                sum := add(sum, 32)
                mstore(sum, add(mload(sum), mul(weight, value)))
            }
        }
    }

    /// @dev Whether `sums` take `old` to `next`, which are both little-endian 32-bit integers.
    function steps(int256[] calldata sums, bytes calldata old, bytes calldata next) internal pure returns (bool) {
        require(old.length == 4 * sums.length && next.length == old.length, WeightedSumWrongLength());
        for (uint256 index = 0; index < sums.length; ++index) {
            // A signed shift rounds down, where a division would round towards zero.
            int256 value = _int32At(old, index) + (sums[index] >> WEIGHT_BITS);
            if (value > type(int32).max) value = type(int32).max;
            else if (value < type(int32).min) value = type(int32).min;
            if (value != _int32At(next, index)) return false;
        }
        return true;
    }

    function _int32At(bytes calldata values, uint256 index) private pure returns (int256 value) {
        assembly ("memory-safe") {
            let word := calldataload(add(values.offset, shl(2, index)))
            let low := or(byte(0, word), shl(8, byte(1, word)))
            value := signextend(3, or(low, or(shl(16, byte(2, word)), shl(24, byte(3, word)))))
        }
    }
}
