package judge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/judge"
)

func TestTrickleBeginsByTheRequestRateAndEndsBelowTheStep(t *testing.T) {
	coarse := judge.DefaultTrickle
	coarse.WholePercents = true
	for name, test := range map[string]struct {
		rule      judge.Trickle
		perSecond *float64
		want      []int32
	}{
		"100 a second":        {judge.DefaultTrickle, new(100.0), []int32{300, 1200}},
		"10,000 a second":     {judge.DefaultTrickle, new(10_000.0), []int32{3, 12, 48, 200, 800}},
		"whole percents":      {coarse, new(10_000.0), []int32{100, 400}},
		"rate not known":      {judge.DefaultTrickle, nil, []int32{100, 400}},
		"the step is as thin": {judge.DefaultTrickle, new(15.0), nil},
		"no traffic":          {judge.DefaultTrickle, new(0.0), nil},
	} {
		var shares []int32
		for share, more := test.rule.Next(0, 2000, test.perSecond); more; share, more = test.rule.Next(share, 2000, test.perSecond) {
			shares = append(shares, share)
		}
		assert.Equal(t, test.want, shares, name)
	}
}
