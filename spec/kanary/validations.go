package kanary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/spec"
)

const (
	defaultPeriod, defaultInterval = spec.Duration(15 * time.Minute), spec.Duration(20 * time.Second)
	defaultDeviation               = 10
	// badSamples in a row fail a query. Kanary failed at one.
	badSamples = 2
)

// located is an item with its path in the file.
type located struct {
	item
	path string
}

func (c *converter) items() (all validations, items []located) {
	path := "spec.validations"
	if c.Validations == nil {
		path = "spec.validation"
	}
	all = ptr.Deref(cmp.Or(c.Validations, c.Validation), all)
	// An export has the operator's defaults under validations, beside what its author meant under validation.
	if c.Validations != nil && c.Validation != nil {
		c.refuse("spec.validation", "there is both validation, which Kanary ignored, and validations: keep the one that you mean")
	}
	for i, one := range all.Items {
		items = append(items, located{one, fmt.Sprintf("%s.items.%d", path, i)})
	}
	for i, one := range c.Items {
		items = append(items, located{one, fmt.Sprint("spec.items.", i)})
	}
	if all.item != (item{}) || len(items) == 0 {
		items = append(items, located{all.item, path})
	}
	return all, items
}

func (c *converter) convertValidations() {
	all, items := c.items()
	r, period := &c.request, all.InitialDelay+ptr.Deref(all.ValidationPeriod, defaultPeriod)
	r.CheckMode, r.Warmup, r.Steps[0].Hold = spec.ChecksHealth, &all.InitialDelay, &period
	if all.NoUpdate {
		r.Promote = spec.PromoteNever
	}
	var manuals []manual
	for _, one := range items {
		if one.Manual != nil && (one.LabelWatch != nil || one.PromQL != nil) || one.LabelWatch != nil && one.PromQL != nil {
			warning := c.document.Problem(one.path, "this item has several kinds: Kanary used only the first, and Serin uses all")
			r.Origin.Warnings = append(r.Origin.Warnings, warning.String())
		}
		if one.Manual != nil || one.item == (item{}) {
			manuals = append(manuals, c.checkManual(ptr.Deref(one.Manual, manual{}), one.path+".manual"))
		}
		if watch := one.LabelWatch; watch != nil && *watch != (labelWatch{}) {
			c.addCheck(spec.Check{Labels: &spec.LabelsCheck{Pods: string(watch.Pods), Deployment: string(watch.Deployment)}})
		}
		if one.PromQL != nil {
			c.convertQuery(*one.PromQL, max(ptr.Deref(all.MaxIntervalPeriod, defaultInterval), spec.Duration(time.Second)), one.path+".promQL")
		}
	}
	c.convertManual(manuals, period)
}

func (c *converter) addCheck(check spec.Check) {
	if n := len(c.request.Checks); n > 0 {
		check.Name = fmt.Sprintf("%s-%d", check.Kind(), n+1)
	}
	c.request.Checks = append(c.request.Checks, check)
}

func (c *converter) checkManual(m manual, path string) manual {
	m = manual{strings.ToLower(m.Status), strings.ToLower(cmp.Or(m.StatusAfterDeadline, "none"))}
	switch {
	case m.Status == "invalid":
		c.refuse(path+".status", "status: invalid says that this canary has been rejected: take that line out to run it again")
	case m.Status != "" && m.Status != "valid":
		c.refuse(path+".status", "the status %q is not known: use valid, or leave it out", m.Status)
	case !slices.Contains([]string{"none", "valid", "invalid"}, m.StatusAfterDeadline):
		c.refuse(path+".statusAfterDeadline", "statusAfterDeadline %q is not known: use none, valid or invalid", m.StatusAfterDeadline)
	}
	return m
}

// convertManual turns a verdict that is still to be given into an approval. With no other check, it may come at once.
func (c *converter) convertManual(manuals []manual, period spec.Duration) {
	step := &c.request.Steps[0]
	awaits := func(after string) bool {
		return slices.ContainsFunc(manuals, func(m manual) bool { return m.Status == "" && m.StatusAfterDeadline == after })
	}
	switch {
	case awaits("invalid"):
		step.Approval = &spec.Approval{Timeout: new(max(period, spec.Duration(time.Second)))}
	case awaits("none"):
		step.Approval = &spec.Approval{Timeout: new(max(period, spec.MaxWait))}
	}
	if len(manuals) > 0 && len(c.request.Checks) == 0 && (step.Approval != nil || !awaits("valid")) {
		step.Hold = new(spec.Duration(0))
	}
}

func (c *converter) convertQuery(q promQL, interval spec.Duration, path string) {
	address := "http://" + strings.TrimPrefix(cmp.Or(q.PrometheusService, "prometheus:9090"), "http://")
	c.request.Prometheus = cmp.Or(c.request.Prometheus, &spec.Prometheus{URL: address})
	if c.request.Prometheus.URL != address {
		c.refuse(path+".prometheusService", "a rollout asks one Prometheus, and an earlier item names another: use the same in all")
	}
	// Kanary sent a query as it was, with no variables.
	check := &spec.PromQLCheck{Query: strings.ReplaceAll(q.Query, "{{", `{{"{{"}}`)}
	check.Polling = spec.Polling{Interval: &interval, Failures: new(int32(badSamples))}
	if !q.AllPodsQuery {
		check.PodLabel = cmp.Or(q.PodNameKey, "pod")
	}
	switch {
	case q.Deviation != nil:
		percent := ptr.Deref(q.Deviation.MaxPercent, defaultDeviation)
		check.Min, check.Max = new((100-percent)/100), new((100+percent)/100)
		if percent <= 0 {
			c.refuse(path+".continuousValueDeviation", "maxDeviationPercent must be above 0, such as 10")
		}
	case q.ValueInRange != nil:
		check.Min, check.Max = cmp.Or(q.ValueInRange.Min, new(0.0)), cmp.Or(q.ValueInRange.Max, new(1.0))
		if *check.Min > *check.Max {
			c.refuse(path+".valueInRange", "min %g is above max %g, so it could never pass: give both, as they default to 0 and 1",
				*check.Min, *check.Max)
		}
	case q.Discrete != nil:
		check.Values = &spec.Values{Label: q.Discrete.Key, Good: q.Discrete.Good, Bad: q.Discrete.Bad}
		check.Max = new(float64(q.Discrete.Tolerance))
		if q.Discrete.Tolerance < 0 || q.Discrete.Tolerance >= 100 {
			c.refuse(path+".discreteValueOutOfList.tolerance", "the tolerance is a percentage from 0 to 99")
		}
	default:
		c.refuse(path, "promQL needs one of valueInRange, continuousValueDeviation and discreteValueOutOfList")
	}
	c.addCheck(spec.Check{PromQL: check})
}
