"""The stages in which `refine`'s priors are learned."""
