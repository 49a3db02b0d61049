"""ResNets and vision transformers, and the preparation of their images."""
