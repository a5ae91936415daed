package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/matcher"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const alertsNamed, maxAlertName = 3, 100

func matchersOf(check spec.AlertsCheck, variables Variables) (matchers []matcher.Matcher, _ error) {
	for _, text := range check.Matchers {
		filled, err := variables.fill(text)
		if err != nil {
			return nil, err
		}
		parsed, err := matcher.Parse(filled)
		if err != nil {
			return nil, err
		}
		matchers = append(matchers, parsed)
	}
	return matchers, nil
}

// alertSource is an Alertmanager, or else the rollout's Prometheus.
type alertSource struct {
	access    Access
	check     spec.AlertsCheck
	variables Variables
	// server is the caller's to close.
	server *metrics.Prometheus
}

func (s *alertSource) read(ctx context.Context, pods metrics.Pods) ([]metrics.Alert, error) {
	matchers, err := matchersOf(s.check, s.variables.with(pods))
	if err != nil {
		return nil, err
	}
	if s.check.URL == "" {
		return s.server.Alerts(ctx, matchers)
	}
	if s.server == nil {
		s.server, err = s.access.connect(s.variables.Namespace, *s.check.Server())
		if err != nil {
			return nil, err
		}
		s.server.Product = "Alertmanager"
	}
	return s.server.AlertmanagerAlerts(ctx, matchers)
}

func newAlertSource(access Access, check spec.AlertsCheck, variables Variables, prometheus *metrics.Prometheus) *alertSource {
	source := &alertSource{access: access, check: check, variables: variables}
	if check.URL == "" {
		source.server = prometheus
	}
	return source
}

func (s *alertSource) close() {
	if s.check.URL != "" && s.server != nil {
		s.server.Close()
	}
}

// describeAlerts gives "alert HighLatency is firing", or the like.
func describeAlerts(alerts []metrics.Alert) string {
	var names []string
	state := "pending"
	for _, alert := range alerts {
		names = append(names, words.Line(alert.Name(), maxAlertName))
		if !alert.Pending {
			state = "firing"
		}
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 1 {
		return fmt.Sprintf("alert %s is %s", names[0], state)
	}
	if more := len(names) - alertsNamed; more > 0 {
		names = append(names[:alertsNamed], fmt.Sprint(more, " more"))
	}
	return fmt.Sprintf("alerts %s are %s", words.List(names), state)
}

// planAlerts lets a pending alert hold the start back too: it would be blamed on the release once it fired.
func planAlerts(ctx context.Context, p *Planner, check *Check) {
	matchers, err := matchersOf(*check.Alerts, p.Variables.with(metrics.Pods{Canary: p.Serving}))
	if err == nil && strings.Contains(strings.Join(check.Alerts.Matchers, " "), ".StablePods") {
		err = errors.New(`stable's pods change with the promotion, so a matcher cannot list them: match on namespace="{{.Namespace}}"`)
	}
	if err != nil {
		p.refuseInvalid("check %s: %v", check.Name, err)
		return
	}
	source := newAlertSource(p.Access, *check.Alerts, p.Variables, p.prometheus)
	defer source.close()
	alerts, err := source.read(ctx, metrics.Pods{})
	switch {
	case err != nil:
		p.refuse("check %s: %s", check.Name, errorLine(err))
	case len(alerts) == 0:
		checkMatchers(ctx, p, *check, matchers)
	case p.IgnoresAlerts, p.plan.Scaling, check.Advisory: // more pods may be just what the incident needs
		for _, alert := range alerts {
			check.Ignored = append(check.Ignored, alert.ID())
		}
		if p.IgnoresAlerts && !check.Advisory {
			p.Passed = append(p.Passed, describeAlerts(alerts))
		} else {
			p.warn("%s already", describeAlerts(alerts))
		}
	default:
		p.plan.Firing = describeAlerts(alerts)
	}
}

func checkMatchers(ctx context.Context, p *Planner, check Check, matchers []matcher.Matcher) {
	if p.prometheus == nil {
		p.note("The matchers of check %s are not compared with the rules, which an Alertmanager does not know: give --prometheus URL", check.Name)
		return
	}
	switch unknown, err := p.prometheus.UnknownMatchers(ctx, matchers); {
	case err != nil:
		p.note("The matchers of check %s are not compared with the rules: %s", check.Name, errorLine(err))
	case len(unknown) > 0:
		p.warn("check %s may never see an alert, as no rule in Prometheus matches %s: check the spelling", check.Name, words.List(unknown))
	}
}

// AlertsAreCalm reports whether no alert that would hold the start back is left.
func AlertsAreCalm(ctx context.Context, access Access, plan Plan) (calm bool, err error) {
	var prometheus *metrics.Prometheus
	if plan.Prometheus != nil {
		prometheus, err = access.connect(plan.Variables.Namespace, *plan.Prometheus)
		if err != nil {
			return false, err
		}
		defer prometheus.Close()
	}
	for _, check := range plan.Checks {
		if check.Alerts == nil || check.Advisory {
			continue
		}
		source := newAlertSource(access, *check.Alerts, plan.Variables, prometheus)
		alerts, err := source.read(ctx, metrics.Pods{})
		source.close()
		if err != nil || len(alerts) > 0 {
			return false, err
		}
	}
	return true, nil
}

type alertsReader struct {
	*env
	index  int
	source *alertSource
}

func openAlerts(e *env, index int) reader {
	source := newAlertSource(e.access, *e.plan.Checks[index].Alerts, e.plan.Variables, e.prometheus)
	e.closers = append(e.closers, source.close)
	return alertsReader{e, index, source}
}

func (a alertsReader) pause() time.Duration { return time.Duration(*a.source.check.Interval) }

func (a alertsReader) prepare(_ time.Time, view readyPods) readFunc {
	return func(ctx context.Context) (func() error, error) {
		alerts, err := a.source.read(ctx, view.Pods)
		if err != nil {
			return nil, err
		}
		return func() error {
			judgeAlerts(a.result(a.index), alerts, cmp.Or(a.state.ReleasedAt, a.state.ServingSince))
			return nil
		}, nil
	}
}

// judgeAlerts blames the release only for an alert that began once a canary pod has served. Prometheus does not say when one began,
// so those that were there earlier are remembered.
func judgeAlerts(r result, alerts []metrics.Alert, servingSince time.Time) {
	var begun, unsure []metrics.Alert
	early := r.memory.EarlyAlerts
	r.memory.EarlyAlerts = nil
	for _, alert := range alerts {
		switch beganEarlier := !alert.StartsAt.IsZero() && alert.StartsAt.Before(servingSince); {
		case slices.Contains(r.check.Ignored, alert.ID()):
		case beganEarlier, servingSince.IsZero(), slices.Contains(early, alert.ID()):
			unsure, r.memory.EarlyAlerts = append(unsure, alert), append(r.memory.EarlyAlerts, alert.ID())
		case alert.Pending:
			unsure = append(unsure, alert)
		default:
			begun = append(begun, alert)
		}
	}
	switch {
	case len(begun) > 0:
		r.fail(describeAlerts(begun) + ", and began during the release")
	case len(unsure) > 0:
		r.doubt(describeAlerts(unsure) + "; waiting to see how that ends")
	default:
		r.pass("no new alert is firing")
	}
}
