// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {Faults} from "./Faults.sol";
import {Entries} from "./libraries/Entries.sol";
import {Merkle} from "./libraries/Merkle.sol";
import {Messages} from "./libraries/Messages.sol";
import {WeightedSum} from "./libraries/WeightedSum.sol";
import {Opening, PageProof, RoundRecord, Task} from "./Types.sol";

/// @dev A named auditor's challenge of one chunk of a round's sum. The coordinator has one window to
/// have the contract redo it. A wrong answer reverts, so the only way to lose is to have none.
abstract contract SumDisputes is Faults {
    using Merkle for Opening;

    struct ChallengeKey {
        uint32 task;
        uint32 round;
        address auditor;
    }

    struct Challenge {
        bool open;
        uint32 chunk;
        uint40 madeAt;
        uint96 deposit;
        // The entries added so far, and the hash of their section and sums.
        uint16 summed;
        bytes32 sumsHash;
    }

    /// @dev Entries `first` to `end`, all on one page, and an opening for each that has weight.
    struct Addends {
        uint8 section;
        uint16 first;
        uint16 end;
        PageProof proof;
        Opening[] openings;
    }

    uint256 private constant SALT_BYTES = 32;

    mapping(uint32 task => mapping(uint32 round => mapping(address auditor => Challenge))) private _challenges;

    event SumChallenged(uint32 indexed task, uint32 indexed round, address auditor, uint32 chunk, uint256 deposit);
    event SumUpheld(uint32 indexed task, uint32 indexed round, address auditor);

    error SumsNotAuditor(address auditor);
    error SumsNothingToChallenge();
    error SumsAlreadyChallenged();
    error SumsNoChallenge();
    error SumsOutOfOrder(uint16 summed);
    error SumsBadOpening();
    error SumsWrong();
    error SumsNotOverdue();

    /// @notice Takes a deposit of one round's reward. An auditor challenges a round once.
    function challengeSum(ChallengeKey calldata key, uint32 chunk, RoundRecord calldata record, bytes calldata signature)
        external
    {
        Task storage task = _task(key.task);
        Messages.check(key.auditor, abi.encode(Messages.CHALLENGE, key.task, key.round, chunk), signature);
        require(isAuditor[key.task][key.auditor], SumsNotAuditor(key.auditor));
        _checkRecord(key.task, key.round, record);
        require(task.linear && !record.void && chunk < task.chunks, SumsNothingToChallenge());
        require(!_windowPassed(task, record.settledAt), FaultsWindowClosed());
        Challenge storage challenge = _challenge(key);
        require(challenge.madeAt == 0, SumsAlreadyChallenged());

        (challenge.open, challenge.chunk) = (true, chunk);
        (challenge.madeAt, challenge.deposit) = (uint40(block.timestamp), task.reward);
        task.openChallenges += 1;
        emit SumChallenged(key.task, key.round, key.auditor, chunk, task.reward);
        _take(key.auditor, task.reward);
    }

    /// @notice Adds some entries to `sums`, which are those of all the entries before them.
    /// Starting again from entry 0 is always allowed.
    function addToSum(ChallengeKey calldata key, RoundRecord calldata record, int256[] memory sums, Addends calldata addends)
        external
    {
        (Task storage task, Challenge storage challenge) = _answering(key, record);
        _checkProgress(challenge, addends.first, addends.section, sums);
        require(
            addends.first < addends.end && addends.end <= record.count && addends.section < task.sections
                && addends.first / Entries.PAGE == (addends.end - 1) / Entries.PAGE,
            SumsOutOfOrder(challenge.summed)
        );
        Entries.checkPage(addends.proof, record, addends.first);
        _add(task, challenge.chunk, sums, addends);
        (challenge.summed, challenge.sumsHash) = (addends.end, keccak256(abi.encode(addends.section, sums)));
    }

    /// @notice Ends the challenge, if the whole sum takes the old model's chunk to the new one's.
    /// The deposit goes to the coordinator, for its gas.
    function upholdSum(
        ChallengeKey calldata key,
        RoundRecord calldata record,
        int256[] calldata sums,
        Opening calldata old,
        Opening calldata next
    ) external {
        (Task storage task, Challenge storage challenge) = _answering(key, record);
        require(old.proves(record.baseRoot, challenge.chunk, task.chunks), SumsBadOpening());
        require(next.proves(record.modelRoot, challenge.chunk, task.chunks), SumsBadOpening());
        _checkProgress(challenge, record.count, uint8(old.leaf[0]), sums);
        require(next.leaf[0] == old.leaf[0] && WeightedSum.steps(sums, old.leaf[1:], next.leaf[1:]), SumsWrong());
        emit SumUpheld(key.task, key.round, key.auditor);
        _close(task, key, task.coordinator);
    }

    /// @notice Decides a challenge that was not answered in time. Anyone may ask.
    function proveWrongSum(ChallengeKey calldata key) external {
        Task storage task = _task(key.task);
        require(_challenge(key).open, SumsNoChallenge());
        require(_windowPassed(task, _challenge(key).madeAt), SumsNotOverdue());
        _close(task, key, key.auditor);
        _slash(task, key.task, key.round, Fault.WrongSum, key.auditor);
    }

    function challengeState(ChallengeKey calldata key) external view returns (Challenge memory) {
        return _challenge(key);
    }

    function _add(Task storage task, uint256 chunk, int256[] memory sums, Addends calldata addends) private view {
        (uint256 sections, uint256 chunks) = (task.sections, task.chunks);
        uint256 opened = 0;
        for (uint256 number = addends.first; number < addends.end; ++number) {
            bytes calldata entry = Entries.entryAt(addends.proof.page, sections, number);
            uint256 weight = Entries.weight(entry, addends.section);
            // A refused update has no weight and stays shut, so its author cannot spoil the answer.
            if (weight == 0) continue;
            Opening calldata opening = addends.openings[opened++];
            require(opening.proves(Entries.updateRoot(entry), chunk, chunks), SumsBadOpening());
            WeightedSum.add(sums, opening.leaf[SALT_BYTES:], weight);
        }
    }

    function _close(Task storage task, ChallengeKey calldata key, address winner) private {
        Challenge storage challenge = _challenge(key);
        (challenge.open, challenge.sumsHash) = (false, 0);
        task.openChallenges -= 1;
        _credit(key.task, task.operator, winner, challenge.deposit);
    }

    /// @dev Checks that `sums` are those of the first `count` entries, in `section`.
    function _checkProgress(Challenge storage challenge, uint16 count, uint8 section, int256[] memory sums) private view {
        bytes32 expected = count == 0 ? keccak256(abi.encode(section, new int256[](sums.length))) : challenge.sumsHash;
        require(
            (count == 0 || count == challenge.summed) && keccak256(abi.encode(section, sums)) == expected,
            SumsOutOfOrder(challenge.summed)
        );
    }

    /// @dev Only the coordinator answers, or anyone could keep restarting its answer.
    function _answering(ChallengeKey calldata key, RoundRecord calldata record)
        private
        view
        returns (Task storage task, Challenge storage challenge)
    {
        (task, challenge) = (_task(key.task), _challenge(key));
        require(msg.sender == task.coordinator, TasksNotCoordinator(task.coordinator));
        require(challenge.open, SumsNoChallenge());
        _checkRecord(key.task, key.round, record);
    }

    function _challenge(ChallengeKey calldata key) private view returns (Challenge storage) {
        return _challenges[key.task][key.round][key.auditor];
    }
}
