// Command simulate prints the tables of docs/statistics.md, and fails if a target is missed.
package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/judge/simulation"
)

func main() {
	rollouts := flag.Int("rollouts", 1000, "how many of each case")
	flag.Parse()
	var missed []string
	play := func(row simulation.Row) simulation.Summary {
		summary := row.Repeat(*rollouts)
		if summary.Failed < row.AtLeast || summary.Failed > row.AtMost || row.Broken && summary.Promoted > 0 {
			missed = append(missed, fmt.Sprintf("%s at %g/s", row.Name, row.PerSecond))
		}
		return summary
	}
	fmt.Print("| Requests a second |")
	for _, rate := range simulation.Rates {
		fmt.Printf(" %g |", rate)
	}
	fmt.Println("\n|---|" + strings.Repeat("---|", len(simulation.Rates)))
	for _, rows := range simulation.Identical() {
		fmt.Printf("| %s |", rows[0].Name)
		for _, row := range rows {
			summary := play(row)
			fmt.Printf(" **%.1f**, %.1f (%.0f) |", 100*summary.Failed, 100*summary.Inconclusive, 100*summary.ThresholdFailed)
		}
		fmt.Println()
	}
	fmt.Println("\n| The canary has | Failed | Inconclusive | Median time to fail |\n|---|---|---|---|")
	var fromTheStart time.Duration
	for _, row := range simulation.Faulty() {
		summary := play(row)
		if row.Onset >= time.Hour && summary.MedianCaught > 2*fromTheStart {
			missed = append(missed, row.Name+" takes over twice as long")
		}
		fromTheStart = summary.MedianCaught
		printRow(row, summary)
	}
	fmt.Println("\n| Case | Failed | Inconclusive | Median time to fail |\n|---|---|---|---|")
	for _, row := range simulation.Guards() {
		printRow(row, play(row))
	}
	missed = append(missed, printHarm(*rollouts)...)
	if len(missed) > 0 {
		fmt.Fprintln(os.Stderr, "missed:", strings.Join(missed, "; "))
		os.Exit(1)
	}
}

func printRow(row simulation.Row, summary simulation.Summary) {
	var caught string
	if summary.Failed > 0 && row.AtMost == 1 {
		caught = fmt.Sprintf("%.1f s ", summary.MedianCaught.Seconds())
	}
	fmt.Printf("| %s | %.1f %% | %.1f %% | %s|\n", row.Name, 100*summary.Failed, 100*summary.Inconclusive, caught)
}
