// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {IERC20} from "@openzeppelin/contracts/token/ERC20/IERC20.sol";
import {SafeERC20} from "@openzeppelin/contracts/token/ERC20/utils/SafeERC20.sol";
import {Accounts} from "./Accounts.sol";
import {Messages} from "./libraries/Messages.sol";
import {Cid, DAG_PB_CODEC, RAW_CODEC, Status, Task, Terms} from "./Types.sol";

/// @dev Tasks and their escrow. An operator holds no gas, and authorises by signature.
abstract contract Tasks is Accounts {
    using SafeERC20 for IERC20;

    uint256 private constant MIN_BOND_IN_ROUNDS = 2;
    uint256 private constant MAX_BOND = 2 ** 64;
    uint256 private constant MAX_SECTIONS = 16;
    uint256 private constant MIN_WINDOW = 1 minutes;

    uint32 public taskCount;
    /// @notice An operator publishes a spec once, so a signature cannot be replayed.
    mapping(address operator => mapping(bytes32 specDigest => uint32 task)) public taskOf;
    mapping(uint32 task => mapping(address auditor => bool)) public isAuditor;
    mapping(uint32 task => Task) private _tasks;

    event TaskPublished(uint32 indexed task, Terms terms, bytes32 head);
    event ToppedUp(uint32 indexed task, uint32 rounds, uint256 amount);
    event AuditorGranted(uint32 indexed task, address indexed auditor, bytes32 publicKey, bytes sealedKey);
    event Refunded(uint32 indexed task, uint256 escrow, uint256 bond);

    error TasksUnknown(uint32 task);
    error TasksNotRunning(uint32 task);
    error TasksNotCoordinator(address coordinator);
    error TasksAlreadyPublished(uint32 task);
    error TasksBadTerms();
    error TasksBadBond(uint256 least);
    error TasksBadCid();
    error TasksNoMoreRounds(uint32 rounds);
    error TasksAlreadyGranted(address auditor);
    error TasksNothingToRefund();

    /// @notice Takes the escrow and the bond from the operator, and opens round 1.
    /// @dev The coordinator sends it, so nobody is named coordinator against their will.
    function publish(Terms calldata terms, bytes calldata signature) external {
        require(msg.sender == terms.coordinator, TasksNotCoordinator(terms.coordinator));
        bytes32 termsHash = keccak256(abi.encode(terms));
        Messages.check(terms.operator, abi.encode(Messages.PUBLISH, termsHash), signature);
        _checkTerms(terms);
        uint32 earlier = taskOf[terms.operator][terms.spec.digest];
        require(earlier == 0, TasksAlreadyPublished(earlier));

        uint32 id = ++taskCount;
        taskOf[terms.operator][terms.spec.digest] = id;
        Task storage task = _tasks[id];
        task.operator = terms.operator;
        task.window = terms.window;
        task.rounds = terms.rounds;
        task.minUpdates = terms.minUpdates;
        task.sections = terms.sections;
        task.linear = terms.linear;
        task.coordinator = terms.coordinator;
        task.reward = terms.reward;
        task.chunks = terms.chunks;
        task.status = Status.Running;
        task.round = 1;
        task.settledAt = uint40(block.timestamp);
        task.escrow = uint96(terms.rounds) * terms.reward;
        task.bond = terms.bond;
        task.publishedBlock = uint64(block.number);
        task.modelRoot = terms.modelRoot;
        task.head = keccak256(abi.encode(Messages.separator(), id, termsHash));
        emit TaskPublished(id, terms, task.head);
        _take(terms.operator, task.escrow + terms.bond);
    }

    /// @notice Raises the task's total of rounds to `rounds`, and takes the escrow for them.
    function topUp(uint32 id, uint32 rounds, bytes calldata signature) external {
        Task storage task = _running(id);
        Messages.check(task.operator, abi.encode(Messages.TOP_UP, id, rounds), signature);
        require(rounds > task.rounds, TasksNoMoreRounds(task.rounds));
        uint96 amount = uint96(rounds - task.rounds) * task.reward;
        task.rounds = rounds;
        task.escrow += amount;
        emit ToppedUp(id, rounds, amount);
        _take(task.operator, amount);
    }

    /// @notice Names an auditor, for good: it cannot unlearn the task's key.
    function grantAuditor(
        uint32 id,
        address auditor,
        bytes32 publicKey,
        bytes calldata sealedKey,
        bytes calldata signature
    ) external {
        bytes memory message = abi.encode(Messages.GRANT, id, auditor, publicKey, keccak256(sealedKey));
        Messages.check(_task(id).operator, message, signature);
        require(!isAuditor[id][auditor], TasksAlreadyGranted(auditor));
        isAuditor[id][auditor] = true;
        emit AuditorGranted(id, auditor, publicKey, sealedKey);
    }

    /// @notice Returns to the operator whatever is due. Anyone may ask.
    function refund(uint32 id) external {
        (uint96 escrow, uint96 bond) = refundable(id);
        require(escrow + bond > 0, TasksNothingToRefund());
        Task storage task = _tasks[id];
        task.escrow -= escrow;
        task.bond -= bond;
        emit Refunded(id, escrow, bond);
        token.safeTransfer(task.operator, escrow + bond);
    }

    /// @notice Escrow is free after the last settlement. The bond, and a halted task's escrow, wait
    /// until no dispute is left.
    function refundable(uint32 id) public view returns (uint96 escrow, uint96 bond) {
        Task storage task = _task(id);
        if (_disputesOver(task)) return (task.escrow, task.bond);
        return (task.status == Status.Finished ? task.escrow : 0, 0);
    }

    function taskState(uint32 id) external view returns (Task memory) {
        return _task(id);
    }

    function _task(uint32 id) internal view returns (Task storage task) {
        task = _tasks[id];
        require(task.status != Status.Unknown, TasksUnknown(id));
    }

    function _running(uint32 id) internal view returns (Task storage task) {
        task = _task(id);
        require(task.status == Status.Running, TasksNotRunning(id));
    }

    function _disputesOver(Task storage task) internal view returns (bool) {
        uint256 endedAt = task.status == Status.Halted ? task.haltedAt : task.settledAt;
        return task.status != Status.Running && task.openChallenges == 0 && _windowPassed(task, endedAt);
    }

    function _windowPassed(Task storage task, uint256 since) internal view returns (bool) {
        return block.timestamp > since + task.window;
    }

    /// @dev Callers have checked the payer's signature over what is paid for.
    function _take(address payer, uint256 amount) internal {
        token.safeTransferFrom(payer, address(this), amount);
    }

    function _checkCid(Cid calldata cid) internal pure {
        require(cid.codec == RAW_CODEC || cid.codec == DAG_PB_CODEC, TasksBadCid());
    }

    function _checkTerms(Terms calldata terms) private pure {
        _checkCid(terms.spec);
        _checkCid(terms.model);
        require(terms.rounds > 0 && terms.reward > 0 && terms.window >= MIN_WINDOW, TasksBadTerms());
        require(terms.chunks > 0 && terms.sections > 0 && terms.sections <= MAX_SECTIONS, TasksBadTerms());
        uint256 least = MIN_BOND_IN_ROUNDS * terms.reward;
        require(terms.bond >= least && terms.bond < MAX_BOND, TasksBadBond(least));
    }
}
