// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {ReceiptDisputes} from "./ReceiptDisputes.sol";
import {SumDisputes} from "./SumDisputes.sol";

/// @notice The public record of federated tasks: escrow, rounds, reputation, rewards and disputes.
/// It has no owner and cannot be upgraded.
/// @dev Its token balance is always at least the sum of every escrow, bond, compensation, open
/// deposit and unclaimed earning.
contract Ledger is ReceiptDisputes, SumDisputes {
    /// @notice Where a reader of events starts.
    uint256 public deployedBlock;

    constructor(IERC20 rewardToken) {
        token = rewardToken;
        deployedBlock = block.number;
    }
}
