"""What the two training scripts share."""

import torch

WARM_UP_STEPS = 3


def captured(step):
    """Warm up on a side stream, then capture a whole step, as torch's manual describes."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            torch.cuda._sleep(10**8)  # As in a large model, the GPU lags behind the program.
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    def replay():
        graph.replay()
        return loss

    replay.step = step  # The graph uses its tensors, which must not be freed.
    return replay
