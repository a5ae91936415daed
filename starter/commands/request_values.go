package commands

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/spec"
)

func (f *requestFlags) setImages(r *spec.Rollout) error {
	named := map[string]string{}
	for _, value := range f.images {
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
	r.Images = merged(r.Images, named)
	return nil
}

func (f *requestFlags) setEnv(r *spec.Rollout) error {
	given := map[string]string{}
	for i, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok { // it is not quoted, as it may be a secret
			return fmt.Errorf("value %d has no '=': write KEY=VALUE", i+1)
		}
		given[name] = value
	}
	r.Env = merged(r.Env, given)
	return nil
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

func weightsOf(steps []spec.Step) string {
	weights := make([]string, len(steps))
	for i, step := range steps {
		weights[i] = fmt.Sprint(step.Weight)
	}
	return strings.Join(weights, ",")
}

func (f *requestFlags) setSteps(r *spec.Rollout) error {
	var steps []spec.Step
	for text := range strings.SplitSeq(f.steps, ",") {
		var step spec.Step
		if err := step.Weight.UnmarshalText([]byte(text)); err != nil {
			return err
		}
		steps = append(steps, step)
	}
	r.Steps = steps
	return nil
}

func (f *requestFlags) setCPU(r *spec.Rollout) error {
	var percent spec.Percent
	if err := percent.UnmarshalText([]byte(f.cpu)); err != nil {
		return err
	}
	if percent < 1 {
		return fmt.Errorf("%d %% is no target: use 1 or more", percent)
	}
	r.Autoscaling.Metrics = autoscale.WithResource(r.Autoscaling.Metrics, *autoscale.CPUMetric(int32(percent)).Resource)
	return nil
}

// readMode gives the mode its usual spelling.
func readMode[Mode ~string](given *Mode, known Mode) error {
	if !strings.EqualFold(string(*given), string(known)) {
		return fmt.Errorf("%q is not a mode: write %s, or leave the flag out", *given, known)
	}
	*given = known
	return nil
}

// parseTime takes only whole moments. "In two hours" would be another request each time that CI retried it.
func parseTime(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if moment, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return moment, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date and time: write 2026-03-01T22:00:00Z, or a local \"2026-03-01 22:00\"", text)
}
