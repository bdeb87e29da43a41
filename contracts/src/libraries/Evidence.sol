// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

/// @dev Earnings and evidence about one participant for one operator, in one storage slot.
/// From the lowest bit: earned (72), claimed (72), clock (32), good (40), bad (40).
type Account is uint256;

using Evidence for Account global;

/// @dev The same rule as `fedsense.rules.evidence`.
library Evidence {
    uint256 private constant UNIT = 1 << 16;
    uint256 private constant ROUNDS_PER_STEP = 32;

    function earned(Account account) internal pure returns (uint72) {
        return uint72(Account.unwrap(account));
    }

    function claimed(Account account) internal pure returns (uint72) {
        return uint72(Account.unwrap(account) >> 72);
    }

    function clock(Account account) internal pure returns (uint32) {
        return uint32(Account.unwrap(account) >> 144);
    }

    function good(Account account) internal pure returns (uint40) {
        return uint40(Account.unwrap(account) >> 176);
    }

    function bad(Account account) internal pure returns (uint40) {
        return uint40(Account.unwrap(account) >> 216);
    }

    function credited(Account account, uint72 amount) internal pure returns (Account) {
        return Account.wrap(Account.unwrap(account) >> 72 << 72 | (account.earned() + amount));
    }

    function allClaimed(Account account) internal pure returns (Account) {
        uint256 total = account.earned();
        return Account.wrap(Account.unwrap(account) >> 144 << 144 | total << 72 | total);
    }

    /// @dev The account after a round at `present`, which is never before its own clock.
    function judged(Account account, uint256 conduct, uint256 pay, uint256 present) internal pure returns (Account) {
        // Pay has 48 bits, so 72 bits hold 16 million rounds of the largest. Evidence gains at most
        // 2**32 a round and keeps 15/16, so it stays under 2**36.
        unchecked {
            uint256 packed = Account.unwrap(account);
            uint256 rounds = present - (packed >> 144 & type(uint32).max);
            (uint256 goodNow, uint256 badNow) = (packed >> 176 & type(uint40).max, packed >> 216);
            // Most were in the last round too, and a settlement does this for each of them.
            if (rounds == 1) (goodNow, badNow) = (goodNow * 15 >> 4, badNow * 15 >> 4);
            else (goodNow, badNow) = (fade(goodNow, rounds), fade(badNow, rounds));
            // Conduct is 0 for neutral, 1 for good and 2 for bad.
            goodNow += (conduct & 1) * UNIT;
            badNow += (conduct >> 1) * UNIT;
            uint256 money = (packed & type(uint144).max) + pay;
            return Account.wrap(badNow << 216 | goodNow << 176 | present << 144 | money);
        }
    }

    /// @dev `amount * (15/16) ** rounds`, rounded down every 32 rounds.
    function fade(uint256 amount, uint256 rounds) internal pure returns (uint256) {
        // The amount has 40 bits and 15**32 has 126.
        unchecked {
            while (rounds > 0 && amount > 0) {
                uint256 step = rounds < ROUNDS_PER_STEP ? rounds : ROUNDS_PER_STEP;
                amount = amount * 15 ** step >> 4 * step;
                rounds -= step;
            }
            return amount;
        }
    }
}
