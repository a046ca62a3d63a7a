"""`calib train`."""


def run(arguments: list[str]) -> int:
    from calib.api.train import TrainerCli

    TrainerCli(arguments)
    return 0
