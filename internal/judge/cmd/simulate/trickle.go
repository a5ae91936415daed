package main

import (
	"fmt"
	"strings"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/judge/simulation"
)

// printHarm compares trickles by what a release that fails half of its requests costs, and by how soon they catch a milder one.
func printHarm(rollouts int) (missed []string) {
	fmt.Print("\n| Trickle |")
	for _, rate := range simulation.HarmRates {
		fmt.Printf(" %g a second |", rate)
	}
	fmt.Println(" 5 % errors fail after |\n|---|---|" + strings.Repeat("---|", len(simulation.HarmRates)))
	coarse := judge.DefaultTrickle
	coarse.WholePercents = true
	for _, rule := range []judge.Trickle{
		{}, {PerSecond: 10, Growth: 4}, {PerSecond: 5, Growth: 4}, {PerSecond: 3, Growth: 4}, {PerSecond: 3, Growth: 8},
		{PerSecond: 2, Growth: 4}, {PerSecond: 1, Growth: 4}, coarse,
	} {
		fmt.Printf("| %s |", describe(rule))
		var harms []int64
		for _, rate := range simulation.HarmRates {
			release := simulation.HalfFailing(rate)
			release.Trickle, release.NoTrickle = rule, rule == judge.Trickle{}
			summary := release.Repeat(rollouts)
			harms = append(harms, summary.MedianHarm)
			fmt.Printf(" %d (%.1f) |", summary.MedianHarm, summary.MeanHarm)
		}
		flaky := simulation.Case{PerSecond: 100, BaseRate: 0.005, CanaryRate: 0.05, Trickle: rule, NoTrickle: rule == judge.Trickle{}}
		fmt.Printf(" %.1f s |\n", flaky.Repeat(rollouts).MedianCaught.Seconds())
		if rule == judge.DefaultTrickle && harms[len(harms)-1] > 2*harms[0] {
			missed = append(missed, "the harm grows with the traffic")
		}
	}
	return missed
}

func describe(rule judge.Trickle) string {
	text := fmt.Sprintf("%g a second, times %d", rule.PerSecond, rule.Growth)
	switch {
	case rule == judge.Trickle{}:
		return "None"
	case rule == judge.DefaultTrickle:
		return "**" + text + "**"
	case rule.WholePercents:
		return text + ", in whole percents"
	default:
		return text
	}
}
