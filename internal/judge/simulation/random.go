package simulation

import "math"

func (s *service) poisson(mean float64) (count int64) {
	const exactUpTo = 100
	if mean > exactUpTo {
		return int64(math.Round(mean + math.Sqrt(mean)*s.random.NormFloat64()))
	}
	for elapsed := s.random.ExpFloat64(); elapsed < mean; elapsed += s.random.ExpFloat64() {
		count++
	}
	return count
}

// binomial jumps from one rare event to the next.
func (s *service) binomial(trials int64, chance float64) (count int64) {
	if chance > 0.5 {
		return trials - s.binomial(trials, 1-chance)
	}
	if chance <= 0 {
		return 0
	}
	perTrial := -math.Log1p(-chance)
	for at := math.Ceil(s.random.ExpFloat64() / perTrial); at <= float64(trials); at += math.Ceil(s.random.ExpFloat64() / perTrial) {
		count++
	}
	return count
}
