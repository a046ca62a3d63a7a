"""`calib train`."""


def run(arguments: list[str]) -> int:
    from calib.training import TrainerCli

    TrainerCli(arguments)
    return 0
