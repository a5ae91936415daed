package e2e

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
)

// A figure is one thing that the benchmarks measure, once in each run.
type figure struct {
	name   string
	values []float64
	// atMost is the target for the median, or 0.
	atMost float64
}

var figures []*figure

func newFigure(name string, atMost float64) *figure {
	figures = append(figures, &figure{name: name, atMost: atMost})
	return figures[len(figures)-1]
}

func (f *figure) add(value float64) { f.values = append(f.values, value) }

func (f *figure) median() float64 {
	sorted := slices.Sorted(slices.Values(f.values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// printFigures reports a missed target, which fails nothing: it may be the machine's doing.
func printFigures() {
	figures = slices.DeleteFunc(figures, func(f *figure) bool { return len(f.values) == 0 })
	if len(figures) == 0 {
		return
	}
	number := func(value float64) string { return strconv.FormatFloat(math.Round(100*value)/100, 'f', -1, 64) }
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\n\tmedian\trange\truns\ttarget")
	for _, f := range figures {
		var target string
		if over := f.median() - f.atMost; f.atMost > 0 && over > 0 {
			target = fmt.Sprintf("at most %s: missed by %s", number(f.atMost), number(over))
		} else if f.atMost > 0 {
			target = fmt.Sprintf("at most %s: met", number(f.atMost))
		}
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s–%s\t%d\t%s\n", f.name, number(f.median()), number(slices.Min(f.values)),
			number(slices.Max(f.values)), len(f.values), target)
	}
	_ = table.Flush() // there is nowhere else to say it
}
