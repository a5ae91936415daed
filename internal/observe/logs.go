package observe

import (
	"context"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/podlogs"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
)

const (
	// logTimeout is the most by which reading a log may delay a rollback.
	logTimeout     = time.Second
	logLines       = 10
	logBytes       = 64 << 10
	longestLogLine = 300
)

// Logs reads the logs of a namespace's pods, and hides the env values of their templates.
type Logs struct {
	Client    *kube.Client
	Namespace string
	Templates template.Pair
}

// Explain adds the container's last log lines to the fault.
func (l Logs) Explain(ctx context.Context, fault *health.Fault) *verdict.Verdict {
	if fault.Log == health.NoLog {
		return fault.Verdict
	}
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	previous := fault.Log == health.PreviousLog
	log, err := l.read(ctx, fault, previous)
	// The container may have restarted since its status was written, which makes its current log the previous one.
	if (log == "" || strings.HasPrefix(log, "unable to retrieve container logs")) && !apierrors.IsForbidden(err) {
		if other, otherErr := l.read(ctx, fault, !previous); otherErr == nil {
			log, err = other, nil
		}
	}
	if err != nil {
		fault.Details = []string{"(its log could not be read: " + words.Line(err.Error(), longestLogLine) + ")"}
	}
	for line := range strings.Lines(l.Templates.Redact(log)) {
		fault.Details = append(fault.Details, words.Line(podlogs.Quote(line), longestLogLine))
	}
	return fault.Verdict
}

func (l Logs) read(ctx context.Context, fault *health.Fault, previous bool) (string, error) {
	stream, err := l.Client.CoreV1().Pods(l.Namespace).GetLogs(fault.Pod, &corev1.PodLogOptions{
		Container: fault.Container, Previous: previous, TailLines: new(int64(logLines)), LimitBytes: new(int64(logBytes)),
	}).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = stream.Close() }() // it was only read
	log, err := io.ReadAll(io.LimitReader(stream, logBytes))
	return strings.TrimSpace(string(log)), err
}
