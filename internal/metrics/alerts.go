package metrics

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/matcher"
)

const alertState = "alertstate"

// Alert is one that is firing or pending.
type Alert struct {
	Labels model.LabelSet `json:"labels"`
	// StartsAt is zero where Prometheus is asked, and only that knows of Pending ones.
	StartsAt time.Time `json:"startsAt"`
	Pending  bool      `json:"-"`
}

// ID is the same for as long as it fires.
func (a Alert) ID() string { return a.Labels.Fingerprint().String() }

// Name is that of its rule.
func (a Alert) Name() string {
	return cmp.Or(string(a.Labels[model.AlertNameLabel]), a.Labels.String())
}

func texts(matchers []matcher.Matcher) (all []string) {
	for _, m := range matchers {
		all = append(all, m.String())
	}
	return all
}

// AlertmanagerAlerts is for a connection to an Alertmanager. It leaves out the silenced and the inhibited.
func (p *Prometheus) AlertmanagerAlerts(ctx context.Context, matchers []matcher.Matcher) (alerts []Alert, _ error) {
	if err := p.throttle.wait(ctx); err != nil {
		return nil, p.explain(err)
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	address := p.client.URL("/api/v2/alerts", nil)
	address.RawQuery = url.Values{"filter": texts(matchers), "silenced": {"false"}, "inhibited": {"false"}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	switch response, body, err := p.client.Do(ctx, request); { //nolint:bodyclose // Do has read and closed it
	case err != nil:
		return nil, p.explain(err)
	case response.StatusCode == http.StatusNotFound:
		return nil, p.explain(errors.New("it has no /api/v2/alerts. If that is a Prometheus, leave the url out and give --prometheus"))
	case response.StatusCode != http.StatusOK:
		return nil, p.explain(statusError(response.StatusCode))
	case json.Unmarshal(body, &alerts) != nil || alerts == nil:
		return nil, p.explain(errors.New("its answer is not a list of alerts"))
	default:
		return alerts, nil
	}
}

// Alerts reads the series ALERTS, which knows no silences.
func (p *Prometheus) Alerts(ctx context.Context, matchers []matcher.Matcher) (alerts []Alert, _ error) {
	series, err := p.Query(ctx, selector("ALERTS", texts(matchers)...))
	for _, s := range series {
		alert := Alert{Labels: model.LabelSet(s.Metric), Pending: s.Metric[alertState] == "pending"}
		delete(alert.Labels, alertState)
		delete(alert.Labels, model.MetricNameLabel)
		alerts = append(alerts, alert)
	}
	return alerts, err
}

// UnknownMatchers returns those that no alerting rule can satisfy. Such a matcher would look like calm for ever.
func (p *Prometheus) UnknownMatchers(ctx context.Context, matchers []matcher.Matcher) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	all, err := p.api.Rules(ctx)
	if err != nil {
		return nil, p.explain(fmt.Errorf("list its rules: %w", err))
	}
	var rules []model.LabelSet
	for _, group := range all.Groups {
		for _, rule := range group.Rules {
			if alerting, isAlerting := rule.(promv1.AlertingRule); isAlerting {
				rules = append(rules, alerting.Labels.Merge(model.LabelSet{model.AlertNameLabel: model.LabelValue(alerting.Name)}))
			}
		}
	}
	labels, _, err := p.api.LabelNames(ctx, nil, time.Now().Add(-time.Hour), time.Now())
	if err != nil {
		return nil, p.explain(fmt.Errorf("list its labels: %w", err))
	}
	return texts(slices.DeleteFunc(slices.Clone(matchers), func(m matcher.Matcher) bool { return maySatisfy(rules, labels, m) })), nil
}

// maySatisfy goes by the rules where any sets the label. Else the label can only come from a rule's series, with any value.
func maySatisfy(rules []model.LabelSet, labelsOfSeries []string, m matcher.Matcher) bool {
	isSet := false
	for _, rule := range rules {
		value, has := rule[model.LabelName(m.Label)]
		if m.Matches(string(value)) || strings.Contains(string(value), "{{") {
			return true
		}
		isSet = isSet || has
	}
	return len(rules) > 0 && !isSet && slices.Contains(labelsOfSeries, m.Label)
}
