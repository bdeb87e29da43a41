// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.30;

import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {Receipt, Submission} from "../Types.sol";

/// @dev The EIP-712 messages. The domain is computed, not cached in immutables, so that every
/// deployment has exactly the same code.
library Messages {
    bytes32 private constant DOMAIN =
        keccak256("EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)");
    bytes32 internal constant SUBMISSION = keccak256(
        "Submission(uint32 task,uint32 round,address author,bytes32 baseRoot,"
        "uint8 updateCodec,bytes32 updateDigest,bytes32 updateRoot,uint32 rows)"
    );
    bytes32 private constant RECEIPT = keccak256(
        "Receipt(Submission submission,uint32 number)"
        "Submission(uint32 task,uint32 round,address author,bytes32 baseRoot,"
        "uint8 updateCodec,bytes32 updateDigest,bytes32 updateRoot,uint32 rows)"
    );
    bytes32 internal constant CLAIM =
        keccak256("Claim(address earner,address payout,address[] operators,uint256 nonce)");
    bytes32 internal constant PUBLISH = keccak256("Publish(bytes32 termsHash)");
    bytes32 internal constant TOP_UP = keccak256("TopUp(uint32 task,uint32 rounds)");
    bytes32 internal constant GRANT =
        keccak256("Grant(uint32 task,address auditor,bytes32 publicKey,bytes sealedKey)");
    bytes32 internal constant NOTICE = keccak256("Notice(uint32 task,uint32 round)");
    bytes32 internal constant CHALLENGE = keccak256("Challenge(uint32 task,uint32 round,uint32 chunk)");

    error WrongSigner(address expected);

    function separator() internal view returns (bytes32) {
        return keccak256(abi.encode(DOMAIN, keccak256("fedsense"), keccak256("1"), block.chainid, address(this)));
    }

    /// @dev `message` is the type hash and the members, ABI-encoded.
    function check(address signer, bytes memory message, bytes calldata signature) internal view {
        bytes32 digest = keccak256(abi.encodePacked(hex"1901", separator(), keccak256(message)));
        (address found, ECDSA.RecoverError problem,) = ECDSA.tryRecover(digest, signature);
        require(problem == ECDSA.RecoverError.NoError && found == signer, WrongSigner(signer));
    }

    function checkReceipt(address coordinator, Receipt calldata receipt) internal view {
        Submission calldata submission = receipt.submission;
        bytes32 submissionHash = keccak256(abi.encode(SUBMISSION, submission));
        check(coordinator, abi.encode(RECEIPT, submissionHash, receipt.number), receipt.signature);
    }
}
