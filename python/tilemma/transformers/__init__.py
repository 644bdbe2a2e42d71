"""Language models of Transformers, loaded with Tilemma's layers and their checkpoints' own bits."""

from ._load import load

__all__ = ["load"]
