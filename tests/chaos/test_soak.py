from benchmarks.soak import still_growing


def test_the_soak_tells_a_leak_from_a_level_that_took_ten_days_to_reach():
    days = [{"leak": 200 + 5 * day, "level": min(day, 10) + day % 2} for day in range(30)]
    assert still_growing(days) == ["leak"]
