// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {SafeCast} from "@openzeppelin/contracts/utils/math/SafeCast.sol";
import {Account} from "./libraries/Evidence.sol";
import {Messages} from "./libraries/Messages.sol";

/// @dev What each operator owes each participant, and what it has seen of them.
abstract contract Accounts {
    using SafeERC20 for IERC20;

    uint256 private constant ONE = 1e6;
    uint256 private constant BAD_WEIGHT = 2;
    uint256 private constant PRIOR = 2 << 16;

    /// @notice The reward token. It must move exact amounts, and make no call back.
    IERC20 public token;
    /// @notice Each operator's count of rounds that were not void.
    mapping(address operator => uint32) public clocks;
    mapping(address earner => uint256) public claimNonces;
    mapping(address operator => mapping(address participant => Account)) internal _accounts;

    event Claimed(address indexed earner, address indexed operator, address payout, uint256 amount);
    /// @notice Earnings that come from a dispute rather than from a round's entries.
    event Credited(uint32 indexed task, address indexed earner, uint256 amount);

    error AccountsNothingToClaim();
    error AccountsBadPayout();

    /// @notice Sends all that `operators` owe `earner` to where it signed for. Anyone may relay it.
    function claim(address earner, address payout, address[] calldata operators, bytes calldata signature) external {
        bytes32 operatorsHash = keccak256(abi.encodePacked(operators));
        uint256 nonce = claimNonces[earner]++;
        Messages.check(earner, abi.encode(Messages.CLAIM, earner, payout, operatorsHash, nonce), signature);
        require(payout != address(0) && payout != address(this) && payout != address(token), AccountsBadPayout());

        uint256 total = 0;
        for (uint256 index = 0; index < operators.length; ++index) {
            Account account = _accounts[operators[index]][earner];
            uint256 amount = account.earned() - account.claimed();
            if (amount == 0) continue;
            _accounts[operators[index]][earner] = account.allClaimed();
            total += amount;
            emit Claimed(earner, operators[index], payout, amount);
        }
        require(total > 0, AccountsNothingToClaim());
        token.safeTransfer(payout, total);
    }

    /// @notice The accounts as stored, with the evidence not yet faded to the operator's clock.
    /// Packed, because one call reads a whole roster.
    function accounts(address operator, address[] calldata participants)
        external
        view
        returns (uint32 clock, Account[] memory packed)
    {
        mapping(address => Account) storage stored = _accounts[operator];
        packed = new Account[](participants.length);
        for (uint256 index = 0; index < participants.length; ++index) {
            packed[index] = stored[participants[index]];
        }
        clock = clocks[operator];
    }

    /// @notice The operator's own opinion of a participant, in millionths, before link quality and
    /// other operators' opinions are taken in.
    function opinion(address operator, address participant)
        external
        view
        returns (uint256 belief, uint256 disbelief, uint256 uncertainty, uint256 score)
    {
        Account account = _accounts[operator][participant].judged(0, 0, clocks[operator]);
        uint256 total = account.good() + BAD_WEIGHT * account.bad() + PRIOR;
        belief = ONE * account.good() / total;
        disbelief = ONE * BAD_WEIGHT * account.bad() / total;
        uncertainty = ONE - belief - disbelief;
        score = belief + uncertainty / 2;
    }

    function _credit(uint32 task, address operator, address earner, uint256 amount) internal {
        _accounts[operator][earner] = _accounts[operator][earner].credited(SafeCast.toUint72(amount));
        emit Credited(task, earner, amount);
    }
}
