import tracemalloc

import numpy as np
import pandas as pd
import pytest
from linear_plants import arx, record

import dynnet as dn

PLANT = ({1: 0.5}, {1: 0.8})


def test_twelve_future_inputs_give_twelve_values_that_continue_the_history():
    net, (u, y) = arx(*PLANT), record(*PLANT, 132, 0)
    forecast = dn.forecast(net, u[:120], y[:120], u[120:])
    for values in (forecast.values, forecast.lower, forecast.upper):
        np.testing.assert_allclose(values, y[120:, None], atol=1e-12)


def test_frames_keep_their_index():
    u, y = record(*PLANT, 132, 0, process=0.1)
    data = pd.DataFrame({"u": u, "y": y}, index=pd.date_range("2020-01-01", periods=132))
    forecast = dn.forecast(arx(*PLANT), data[:120], data[:120], data[120:][["u"]], steps=5)
    assert forecast.upper.index.equals(data.index[120:125])
    assert ((forecast.lower < forecast.values) & (forecast.values < forecast.upper)).y.all()


def test_the_width_grows_as_theory_says():
    _, y = record({}, {1: 0.8}, 20_000, 0, process=1.0)
    forecast = dn.forecast(arx({}, {1: 0.8}), None, y, steps=10, level=0.9)
    deviation = np.sqrt(np.cumsum(0.64 ** np.arange(10)))
    np.testing.assert_allclose((forecast.upper - forecast.lower)[:, 0], 3.29 * deviation, rtol=0.08)


@pytest.mark.parametrize(
    ("noise", "gaps"), [("process", 0.0), ("measurement", 0.0), ("process", 0.1)]
)
def test_intervals_cover_what_they_claim(noise, gaps):
    """200 histories measure a coverage of 0.9 to about ±0.02."""
    net, inside = arx(*PLANT), []
    for seed in range(200):
        u, y = record(*PLANT, 306, seed, **{noise: 0.3})
        past = np.where(np.random.default_rng(seed).random(300) < gaps, np.nan, y[:300])
        forecast = dn.forecast(net, u[:300], past, u[300:], level=0.9)
        inside.append((forecast.lower[:, 0] <= y[300:]) & (y[300:] <= forecast.upper[:, 0]))
    assert np.mean(inside) == pytest.approx(0.9, abs=0.035)
    assert np.mean(inside, axis=0) == pytest.approx(np.full(6, 0.9), abs=0.065)


def test_a_long_forecast_does_not_keep_its_paths():
    net, (u, y) = arx(*PLANT), record(*PLANT, 1100, 0, process=0.1)
    dn.forecast(net, u[:100], y[:100], u[100:102])
    tracemalloc.start()
    dn.forecast(net, u[:100], y[:100], u[100:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4e6  # All the paths would take 16 MB.


def test_a_short_history_forecasts_only_without_intervals():
    net, (u, y) = arx(*PLANT), record(*PLANT, 12, 0)
    with pytest.raises(dn.DataError, match=r"needs 39 measured rows .* there are 9"):
        dn.forecast(net, u[:10], y[:10], u[10:])
    forecast = dn.forecast(net, u[:10], y[:10], u[10:], level=None)
    assert forecast.values[:, 0] == pytest.approx(y[10:])
    assert forecast.lower is None


def test_bad_requests_say_what_to_give():
    net, (u, y) = arx(*PLANT), record(*PLANT, 129, 0)
    with pytest.raises(dn.DataError, match=r"12 steps .* there are 9"):
        dn.forecast(net, u[:120], y[:120], u[120:], steps=12)
    with pytest.raises(dn.DataError, match="future inputs"):
        dn.forecast(net, u, y, steps=12)
    with pytest.raises(dn.DataError, match="a probability"):
        dn.forecast(net, u, y, u, level=95)
    with pytest.raises(dn.DataError, match="Give steps="):
        dn.forecast(arx({}, {1: 0.5}), None, y)
