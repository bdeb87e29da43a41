// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {Faults} from "./Faults.sol";
import {Entries} from "./libraries/Entries.sol";
import {Messages} from "./libraries/Messages.sol";
import {PageProof, Receipt, RoundRecord, Status, Submission, Task} from "./Types.sol";

/// @dev The two broken promises that a receipt can show: left out, and never settled. Anyone may
/// relay these calls, and what they win goes to the receipt's author.
abstract contract ReceiptDisputes is Faults {
    /// @dev Frees the funds of a task whose coordinator and operator have both lost their keys.
    uint256 private constant LONGEST_SILENCE = 365 days;

    event NoticeGiven(uint32 indexed task, uint32 indexed round, address giver);

    error ReceiptsRecorded();
    error ReceiptsRoundSettled(uint32 round);
    error ReceiptsNotFinished();
    error ReceiptsAlreadyNoticed();
    error ReceiptsNotOverdue();

    /// @notice Proves that a settled round does not hold the submission at the promised place.
    /// `proof` is not read when the round has no entry at that place.
    function proveOmission(Receipt calldata receipt, RoundRecord calldata record, PageProof calldata proof) external {
        Submission calldata submission = receipt.submission;
        Task storage task = _issuer(receipt);
        _checkRecord(submission.task, submission.round, record);
        require(!_windowPassed(task, record.settledAt), FaultsWindowClosed());
        if (receipt.number < record.count && submission.baseRoot == record.baseRoot) {
            Entries.checkPage(proof, record, receipt.number);
            bytes calldata entry = Entries.entryAt(proof.page, task.sections, receipt.number);
            require(!Entries.records(entry, submission), ReceiptsRecorded());
        }
        _omitted(task, submission);
    }

    /// @notice Proves that the coordinator finished a task before a round that it gave a receipt for.
    function proveOmittedRound(Receipt calldata receipt) external {
        Task storage task = _unsettled(receipt);
        require(task.status == Status.Finished, ReceiptsNotFinished());
        require(!_windowPassed(task, task.settledAt), FaultsWindowClosed());
        _omitted(task, receipt.submission);
    }

    /// @notice Gives the coordinator one window to settle. An open round has no clock of its own,
    /// because a task may wait for weeks before anybody is asked to work.
    function giveNotice(Receipt calldata receipt) external {
        _unsettled(receipt);
        _notice(receipt.submission.task, receipt.submission.author);
    }

    /// @notice The same notice from the operator, who needs no receipt.
    function giveOperatorNotice(uint32 id, bytes calldata signature) external {
        Task storage task = _task(id);
        Messages.check(task.operator, abi.encode(Messages.NOTICE, id, task.round), signature);
        _notice(id, task.operator);
    }

    /// @notice Halts a task whose notice has run out. That costs the round's pay, but not the bond.
    function abandon(uint32 id) public {
        Task storage task = _running(id);
        uint256 since = task.noticedAt > 0 ? task.noticedAt : task.settledAt + LONGEST_SILENCE;
        require(_windowPassed(task, since), ReceiptsNotOverdue());
        _halt(task);
        emit FaultProven(id, task.round, Fault.NeverSettled, msg.sender, 0);
    }

    /// @notice Lists the author among those who share the pay of the round that a halt left unsettled.
    function presentUnsettled(Receipt calldata receipt) external {
        uint32 id = receipt.submission.task;
        Task storage task = _unsettled(receipt);
        if (task.status != Status.Halted) abandon(id);
        require(!_windowPassed(task, task.haltedAt), FaultsWindowClosed());
        uint96 pay = task.owesOpenRound ? 0 : (task.reward < task.escrow ? task.reward : task.escrow);
        task.owesOpenRound = true;
        _listWronged(task, id, receipt.submission.author, pay);
    }

    function _omitted(Task storage task, Submission calldata submission) private {
        // An author listed for an unsettled round can still cost the coordinator its bond, once.
        if (task.bond == 0 || shares[submission.task][submission.author] == Share.None) {
            _listWronged(task, submission.task, submission.author, 0);
        }
        _slash(task, submission.task, submission.round, Fault.Omission, submission.author);
    }

    function _notice(uint32 id, address giver) private {
        Task storage task = _running(id);
        require(task.noticedAt == 0, ReceiptsAlreadyNoticed());
        task.noticedAt = uint40(block.timestamp);
        emit NoticeGiven(id, task.round, giver);
    }

    function _issuer(Receipt calldata receipt) private view returns (Task storage task) {
        task = _task(receipt.submission.task);
        Messages.checkReceipt(task.coordinator, receipt);
    }

    function _unsettled(Receipt calldata receipt) private view returns (Task storage task) {
        task = _issuer(receipt);
        require(receipt.submission.round >= task.round, ReceiptsRoundSettled(receipt.submission.round));
    }
}
