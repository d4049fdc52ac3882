//! Images: references, registries, and copying programs out of layers.
