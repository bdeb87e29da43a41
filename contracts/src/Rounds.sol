// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {Entries} from "./libraries/Entries.sol";
import {Messages} from "./libraries/Messages.sol";
import {Tasks} from "./Tasks.sol";
import {Outcome, RoundRecord, Status, Task} from "./Types.sol";

/// @dev Settlement. Each call names its round and its first entry, so a repeat changes nothing.
abstract contract Rounds is Tasks {
    mapping(uint32 task => mapping(uint32 round => bytes32)) private _recordHashes;

    event EntriesRecorded(
        uint32 indexed task,
        uint32 indexed round,
        uint16 first,
        uint32 clock,
        bytes32 baseRoot,
        uint8 sections,
        bytes page
    );
    event RoundSettled(
        uint32 indexed task, uint32 indexed round, Outcome outcome, RoundRecord record, uint256 paid, bytes32 head
    );

    error RoundsNotOpen(uint32 round, uint32 open);
    error RoundsOutOfOrder(uint16 recorded);
    error RoundsBadPage();
    error RoundsInvalidEntry(uint256 number);
    error RoundsAllUsed(uint32 rounds);
    error RoundsOverpaid(uint256 reward);
    error RoundsTooFewUpdates(uint16 least);
    error RoundsVoidChangesModel();
    error RoundsUnknownRecord(uint32 round);

    /// @notice Records a full page of entries that is not the round's last.
    function recordPage(uint32 id, uint32 round, uint16 first, bytes calldata page, bool void) external {
        Task storage task = _running(id);
        (uint16 count, uint48 paid, bytes32 root) = _record(task, id, round, first, page, void);
        require(count == first + Entries.PAGE, RoundsBadPage());
        (task.recorded, task.recordedVoid, task.recordedPay, task.recordedRoot) = (count, void, paid, root);
    }

    /// @notice Records the round's last page, and opens the next round or finishes the task.
    function settle(uint32 id, uint32 round, uint16 first, bytes calldata page, Outcome calldata outcome) external {
        Task storage task = _running(id);
        (uint16 count, uint48 paid, bytes32 root) = _record(task, id, round, first, page, outcome.void);
        _checkCid(outcome.report);
        _checkCid(outcome.model);
        if (outcome.void) {
            require(outcome.modelRoot == task.modelRoot, RoundsVoidChangesModel());
        } else {
            require(count >= task.minUpdates, RoundsTooFewUpdates(task.minUpdates));
            task.completed += 1;
        }

        RoundRecord memory record =
            RoundRecord(task.modelRoot, outcome.modelRoot, root, count, outcome.void, uint40(block.timestamp));
        _recordHashes[id][round] = keccak256(abi.encode(record));
        if (first > 0) (task.recorded, task.recordedVoid, task.recordedPay, task.recordedRoot) = (0, false, 0, 0);
        if (outcome.last) task.status = Status.Finished;
        (task.round, task.settledAt, task.noticedAt) = (round + 1, record.settledAt, 0);
        task.modelRoot = outcome.modelRoot;
        task.head = keccak256(abi.encode(task.head, round, root, outcome));
        emit RoundSettled(id, round, outcome, record, paid, task.head);
    }

    function _checkRecord(uint32 id, uint32 round, RoundRecord calldata record) internal view {
        require(_recordHashes[id][round] == keccak256(abi.encode(record)), RoundsUnknownRecord(round));
    }

    /// @dev Returns the round's count, pay and root with this page included.
    function _record(Task storage task, uint32 id, uint32 round, uint16 first, bytes calldata page, bool void)
        private
        returns (uint16 count, uint48 paid, bytes32 root)
    {
        require(msg.sender == task.coordinator, TasksNotCoordinator(task.coordinator));
        require(round == task.round, RoundsNotOpen(round, task.round));
        require(first == task.recorded && (first == 0 || void == task.recordedVoid), RoundsOutOfOrder(task.recorded));
        uint256 stride = Entries.size(task.sections);
        require(page.length % stride == 0 && page.length <= Entries.PAGE * stride, RoundsBadPage());
        require(page.length > 0 || first == 0, RoundsBadPage());
        uint256 valid = Entries.firstInvalid(page, stride, Messages.separator(), id, round, task.modelRoot);
        require(valid == page.length, RoundsInvalidEntry(first + valid / stride));

        if (void) Entries.checkUnjudged(page, stride);
        else paid = _pay(task, first, page, stride);
        count = first + uint16(page.length / stride);
        root = Entries.fold(first == 0 ? bytes32(0) : task.recordedRoot, keccak256(page));
        emit EntriesRecorded(id, round, first, clocks[task.operator], task.modelRoot, task.sections, page);
    }

    function _pay(Task storage task, uint16 first, bytes calldata page, uint256 stride) private returns (uint48) {
        require(task.completed < task.rounds, RoundsAllUsed(task.rounds));
        address operator = task.operator;
        if (first == 0) clocks[operator] += 1;
        uint256 pay = Entries.credit(page, stride, _accounts[operator], clocks[operator]);
        uint256 paid = task.recordedPay + pay;
        require(paid <= task.reward, RoundsOverpaid(task.reward));
        task.escrow -= uint96(pay);
        return uint48(paid);
    }
}
