// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Rounds} from "./Rounds.sol";
import {Status, Task} from "./Types.sol";

/// @dev What follows a proven fault. The task halts. Of the bond, a tenth goes to the key that
/// proved it, half is shared by the wronged, and the rest is burned, so that an operator loses by
/// accusing itself. The shares wait a window, so that being first wins nothing.
abstract contract Faults is Rounds {
    using SafeERC20 for IERC20;

    enum Fault {
        Omission,
        WrongSum,
        NeverSettled
    }

    enum Share {
        None,
        Owed,
        Paid
    }

    address private constant BURN = 0x000000000000000000000000000000000000dEaD;

    mapping(uint32 task => mapping(address participant => Share)) public shares;

    event FaultProven(uint32 indexed task, uint32 indexed round, Fault fault, address prover, uint256 slashed);
    /// @notice `fromEscrow` is the open round's pay, which its first receipt adds to the compensation.
    event WrongedListed(uint32 indexed task, address indexed participant, uint256 fromEscrow);
    event Burned(uint32 indexed task, uint256 amount);

    error FaultsWindowClosed();
    error FaultsDisputesNotOver();
    error FaultsAlreadyListed(address participant);
    error FaultsNothingOwed();

    /// @notice Adds a wronged participant's share to its earnings. Anyone may ask.
    function compensate(uint32 id, address participant) external {
        Task storage task = _task(id);
        require(shares[id][participant] == Share.Owed, FaultsNothingOwed());
        require(_disputesOver(task), FaultsDisputesNotOver());
        uint96 share = task.compensation / task.wronged;
        shares[id][participant] = Share.Paid;
        task.compensation -= share;
        task.wronged -= 1;
        _credit(id, task.operator, participant, share);
    }

    /// @notice Burns compensation that nobody came forward for.
    function burnUnowed(uint32 id) external {
        Task storage task = _task(id);
        require(_disputesOver(task), FaultsDisputesNotOver());
        uint256 amount = task.compensation;
        require(task.wronged == 0 && amount > 0, FaultsNothingOwed());
        task.compensation = 0;
        _burn(id, amount);
    }

    function _halt(Task storage task) internal {
        if (task.status != Status.Halted) (task.status, task.haltedAt) = (Status.Halted, uint40(block.timestamp));
    }

    function _slash(Task storage task, uint32 id, uint32 round, Fault fault, address prover) internal {
        _halt(task);
        uint96 bond = task.bond;
        emit FaultProven(id, round, fault, prover, bond);
        if (bond == 0) return;
        task.bond = 0;
        task.compensation += bond / 2;
        _credit(id, task.operator, prover, bond / 10);
        _burn(id, bond - bond / 2 - bond / 10);
    }

    function _listWronged(Task storage task, uint32 id, address participant, uint96 fromEscrow) internal {
        require(shares[id][participant] == Share.None, FaultsAlreadyListed(participant));
        shares[id][participant] = Share.Owed;
        task.wronged += 1;
        task.escrow -= fromEscrow;
        task.compensation += fromEscrow;
        emit WrongedListed(id, participant, fromEscrow);
    }

    function _burn(uint32 id, uint256 amount) private {
        emit Burned(id, amount);
        token.safeTransfer(BURN, amount);
    }
}
