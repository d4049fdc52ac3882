//! Ignition configs that carry this binary and its unit.
