package commands

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/spec"
)

func setImages(r *spec.Rollout, values []string) error {
	named := map[string]string{}
	for _, value := range values {
		container, image, hasName := strings.Cut(value, "=")
		if !hasName {
			container, image = "", value
		}
		if _, twice := named[container]; twice {
			return fmt.Errorf("%s and %s are for the same container: write CONTAINER=IMAGE, once for each", named[container], image)
		}
		if image == "" {
			return fmt.Errorf("%q has no image: check for an unset variable", value)
		}
		named[container] = image
	}
	// An image without a name replaces the file's only one, whose name then says where it goes.
	if image, bare := named[""]; bare && len(r.Images) == 1 && len(named) == 1 && r.Image == "" {
		named = map[string]string{slices.Collect(maps.Keys(r.Images))[0]: image}
	} else if bare {
		r.Image = image
		delete(named, "")
	}
	r.Images = labels.Merge(r.Images, named)
	return nil
}

func setEnv(r *spec.Rollout, pairs []string) error {
	given := map[string]string{}
	for i, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok { // it is not quoted, as it may be a secret
			return fmt.Errorf("value %d has no '=': write KEY=VALUE", i+1)
		}
		given[name] = value
	}
	r.Env = labels.Merge(r.Env, given)
	return nil
}

func weightsOf(steps []spec.Step) string {
	weights := make([]string, len(steps))
	for i, step := range steps {
		weights[i] = fmt.Sprint(step.Weight)
	}
	return strings.Join(weights, ",")
}

func setSteps(r *spec.Rollout, weights string) error {
	var steps []spec.Step
	for text := range strings.SplitSeq(weights, ",") {
		var step spec.Step
		if err := step.Weight.UnmarshalText([]byte(text)); err != nil {
			return err
		}
		steps = append(steps, step)
	}
	r.Steps = steps
	return nil
}

// setHold also overrides the holds of a file's steps.
func setHold(r *spec.Rollout, hold *spec.Duration) {
	r.Hold = hold
	for i := range r.Steps {
		r.Steps[i].Hold = nil
	}
}

func setMaxErrorRate(r *spec.Rollout, text string) error {
	var rate spec.Rate
	if err := rate.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if i := slices.IndexFunc(r.Checks, func(check spec.Check) bool { return check.Errors != nil }); i >= 0 {
		r.Checks[i].Errors = &spec.ErrorsCheck{Max: &rate}
	} else {
		r.Checks = append(r.Checks, spec.Check{Errors: &spec.ErrorsCheck{Max: &rate}})
	}
	return nil
}

// addNotifications takes URLs, and names of variables that hold one.
func addNotifications(r *spec.Rollout, values []string) {
	for _, value := range values {
		notification := spec.Notification{URLFrom: &spec.Secret{Env: value}}
		if strings.ContainsAny(value, ":/.") {
			notification = spec.Notification{URL: value}
		}
		r.Notify = append(r.Notify, notification)
	}
}

func setCPU(r *spec.Rollout, text string) error {
	var percent spec.Percent
	if err := percent.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if percent < 1 {
		return fmt.Errorf("%d %% is no target: use 1 or more", percent)
	}
	r.Autoscaling.Metrics = autoscale.WithResource(r.Autoscaling.Metrics, *autoscale.CPUMetric(int32(percent)).Resource)
	return nil
}

// setStartTime takes no relative time: "in two hours" would be another request each time that CI retried it.
func setStartTime(r *spec.Rollout, text string) (err error) {
	if strings.EqualFold(text, "next-window") {
		r.At, r.WaitForWindow = time.Time{}, true
		return nil
	}
	layouts := []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"}
	for _, layout := range layouts {
		r.At, err = time.ParseInLocation(layout, text, time.Local)
		if err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a date and time: write 2026-03-01T22:00:00Z, a local \"2026-03-01 22:00\", or next-window", text)
}

func normalizeMode[Mode ~string](mode *Mode, first, second Mode) error {
	given := *mode
	*mode = Mode(strings.ToLower(string(given)))
	if *mode != first && *mode != second {
		return fmt.Errorf("%q is not known: use %s or %s", given, first, second)
	}
	return nil
}
