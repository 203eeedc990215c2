"""Proofs about the real components, seen through their ports. docs/proofs.md has the method."""

from .proofs import all_proofs
from .prover import prove


def sign_off() -> list[dict[str, str]]:
    """Runs every proof and returns a table's rows. A failure is a VerificationError."""
    return [
        {
            "property": proof.title,
            "configuration": proof.subject,
            "holds": str(proof.method),
            "covers reached": str(len(prove(proof))),
        }
        for proof in all_proofs()
    ]
