package podlogs

import (
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/health"
)

const (
	surveyedLines, surveyedBytes = 500, 256 << 10
	// startTime is how long after it became ready a pod is taken to be starting.
	startTime = time.Minute
)

// Survey is what one of stable's containers has logged before the rollout.
type Survey struct {
	Latest, AtStart Counts
	// StartIsKnown is false if the log was rotated since the start, because the kubelet serves only the current file.
	StartIsKnown bool
}

// SurveyOf reads both ends of the named container's log.
func SurveyOf(ctx context.Context, open Open, pod *corev1.Pod, name string, filter Filter, redact func(string) string) (Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	read := func(tail *int64, counts func(stamp time.Time) bool) (Counts, error) {
		options := &corev1.PodLogOptions{Container: name, Timestamps: true, TailLines: tail, LimitBytes: new(int64(surveyedBytes))}
		body, err := open(ctx, pod.Name, options)
		if err != nil {
			return Counts{}, err
		}
		defer func() { _ = body.Close() }() // it is only read
		counted := newCounter(filter, redact)
		err = readLines(io.LimitReader(body, surveyedBytes), func(stamp time.Time, line string) {
			if counts(stamp) {
				counted.read(line, Position{})
			}
		})
		counted.flush()
		return counted.Counts, err
	}
	lately, err := read(new(int64(surveyedLines)), func(time.Time) bool { return true })
	if err != nil {
		return Survey{}, err
	}
	survey, started := Survey{Latest: lately}, startOf(pod, name)
	survey.AtStart, err = read(nil, func(stamp time.Time) bool {
		isAtStart := stamp.Before(started.Add(startTime))
		survey.StartIsKnown = survey.StartIsKnown || isAtStart
		return isAtStart
	})
	return survey, err
}

// startOf is when the pod became ready, unless that was long after its container began: readiness may have come and gone since.
func startOf(pod *corev1.Pod, container string) time.Time {
	const maxStart = 5 * time.Minute
	ready := health.ReadySince(pod)
	for _, status := range health.ContainerStatuses(pod) {
		if running := status.State.Running; status.Name == container && running != nil && ready.Sub(running.StartedAt.Time) > maxStart {
			return running.StartedAt.Time
		}
	}
	return ready
}
