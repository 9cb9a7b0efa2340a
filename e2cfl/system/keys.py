"""SSH key pairs."""

from pathlib import Path

from e2cfl.system.files import write_atomically


def ensure_key_pair(path: Path) -> str:
    """Make `path` and `path.pub` unless they exist, and return the public key."""
    public = path.with_name(path.name + ".pub")
    if not public.exists():
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import (
            Encoding,
            NoEncryption,
            PrivateFormat,
            PublicFormat,
        )

        key = Ed25519PrivateKey.generate()
        write_atomically(
            path, key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
        )
        line = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
        write_atomically(public, line + "\n")
    return public.read_text().strip()
