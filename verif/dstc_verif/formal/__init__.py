"""Proofs about the real components, seen through their ports. See docs/evidence/proofs.md."""

from .proofs import all_proofs
from .prover import Proof, prove


def sign_off() -> list[dict[str, str]]:
    """Runs every proof and returns a table's rows. A failure is a VerificationError."""
    return [_row(proof) for proof in all_proofs()]


def _row(proof: Proof) -> dict[str, str]:
    monitor = prove(proof)
    return {
        "property": proof.title,
        "instantiates": ", ".join(f"`{name}`" for name in monitor.designs),
        "configuration": proof.subject,
        "assumes": "; ".join(monitor.premises),
        "holds": str(proof.method),
        "covers reached": str(len(monitor.covers)),
    }
