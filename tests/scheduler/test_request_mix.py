from tenure.domain.job_spec import JobSpec
from tenure.projections.request_mix import HORIZON, LARGEST_BATCH, MOST_SHAPES, RequestMix


def submit(mix, times=1, count=1, **resources):
    for _ in range(times):
        mix.count(JobSpec("vision", "ada", resources, count), ())


def weights(mix):
    mix.settle()
    return {shape.gpu: shape.weight for shape in mix.shapes}


def test_recent_requests_count_for_more_and_old_ones_are_forgotten():
    mix = RequestMix()
    submit(mix, gpu=250)
    submit(mix, HORIZON, gpu=500)
    submit(mix, HORIZON, gpu=1000)
    assert weights(mix)[1000] > 2 * weights(mix)[500]
    submit(mix, 8 * HORIZON, gpu=1000)
    assert 250 not in weights(mix)


def test_it_stays_small_however_many_shapes_arrive_and_keeps_the_commonest():
    mix = RequestMix()
    for gpu in range(1, 1000):
        submit(mix, gpu=gpu)
        submit(mix, gpu=8000)
        assert len(mix.arrivals) <= LARGEST_BATCH
    assert len(weights(mix)) == MOST_SHAPES
    assert mix.shapes[0].gpu == 8000


def test_a_gang_counts_by_its_allocations_but_never_drowns_the_rest():
    mix = RequestMix()
    submit(mix, gpu=1000, cpu=1000)
    submit(mix, count=3, gpu=1000, cpu=5000)
    before = weights(mix)[1000]
    assert mix.shapes[0].cpu == 4000
    submit(mix, count=100_000, gpu=500)
    assert weights(mix)[1000] > before * 3 / 4


def test_requests_without_gpus_leave_it_alone():
    mix = RequestMix()
    submit(mix, cpu=1000)
    assert mix == RequestMix()


def test_a_submission_alone_leaves_the_shapes_as_a_dry_run_saw_them():
    mix = RequestMix()
    submit(mix, gpu=1000)
    assert (mix.shapes, mix.is_due) == ([], True)
