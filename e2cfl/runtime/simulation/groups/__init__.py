"""Running many clients on one worker at once, so that their calls of a `Batched` function become one."""
