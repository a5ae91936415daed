package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/autoscale"
)

// maxPodRows keeps the arithmetic on the screen. JSON has all pods.
const maxPodRows = 25

// HPAs is a table with one line for each.
func HPAs(hpas []*autoscale.HPA, withNamespace bool, now time.Time) string {
	rows := [][]string{{"NAMESPACE", "NAME", "TARGET", "METRICS", "MIN", "MAX", "REPLICAS", "AGE", "STATE"}}
	for _, hpa := range hpas {
		state := "active"
		if obstacle := autoscale.Reported(hpa, now); obstacle != nil {
			state = string(obstacle.Cause)
		} else if strings.Contains(autoscale.Targets(hpa), "?/") {
			state = "awaiting-metrics"
		}
		rows = append(rows, []string{
			hpa.Namespace, hpa.Name, autoscale.TargetOf(hpa), autoscale.Targets(hpa), fmt.Sprint(autoscale.Min(hpa)),
			fmt.Sprint(hpa.Spec.MaxReplicas), fmt.Sprint(hpa.Status.CurrentReplicas), span(now.Sub(hpa.CreationTimestamp.Time)), state,
		})
	}
	if withNamespace {
		return table(rows, 0)
	}
	return table(rows, 1)
}

// Explanations has each HPA's pods, arithmetic and conclusion, styled for out.
func Explanations(out io.Writer, explained []autoscale.Explanation) string {
	p := newPage(out)
	for _, e := range explained {
		p.gap()
		p.add("%s in namespace %s scales %s, from %d to %d", p.bold.Render(e.Name), e.Namespace, e.Target, e.MinReplicas, e.MaxReplicas)
		for _, metric := range e.Metrics {
			p.add("  %s: %s, for a target of %s", metric.Name, cmp.Or(metric.Current, "unknown"), metric.Target)
			p.podUsage(metric.Pods)
			for _, line := range metric.Arithmetic {
				p.add("    %s", line)
			}
		}
		style := p.good
		if len(e.Obstacles) > 0 {
			style = p.caution
		}
		p.add("  %s", style.Bold(true).Render(strings.ToUpper(e.Summary[:1])+e.Summary[1:]))
		for _, obstacle := range e.Obstacles {
			p.add("    - %s", obstacle.Text)
		}
		if e.Recommended != nil && e.Reported != e.Desired {
			p.add("  %s", p.dim.Render(fmt.Sprintf("At its last sync the controller wanted %d.", e.Reported)))
		}
	}
	return p.take()
}

func (p *page) podUsage(pods []autoscale.Pod) {
	var rows [][]string
	for _, pod := range pods[:min(len(pods), maxPodRows)] {
		row := []string{pod.Name, cmp.Or(pod.Usage, "-"), "", "", strings.TrimPrefix(string(pod.State), string(autoscale.Counted))}
		if pod.Request != "" {
			row[2] = "of " + pod.Request
		}
		if pod.Utilization != nil {
			row[3] = fmt.Sprintf("%d %%", *pod.Utilization)
		}
		rows = append(rows, row)
	}
	for line := range strings.Lines(table(rows, 0)) {
		p.add("    %s", p.dim.Render(strings.TrimRight(line, " \n")))
	}
	if len(pods) > maxPodRows {
		p.add("    %s", p.dim.Render(fmt.Sprintf("and %d more, which -o json lists", len(pods)-maxPodRows)))
	}
}
