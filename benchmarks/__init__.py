"""Speed and accuracy beside the peers. Each module has `run(work) -> Iterator[Row]`."""
