package commands

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

// format is the value of -o. It is empty for text.
type format string

func (f *format) String() string { return string(*f) }

func (f *format) Type() string { return "format" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = format(value)
	return nil
}

// printer writes results to stdout and remarks to stderr, and keeps the exit code.
type printer struct {
	stdout, stderr io.Writer
	format         format
	// toGitHub is set if a GitHub job is to get the result too.
	toGitHub bool
	// subject names the rollout that an error is about, as far as that is known yet.
	subject  spec.Status
	exitCode int
}

// say writes a remark.
func (p *printer) say(format string, args ...any) {
	_, _ = fmt.Fprintf(p.stderr, format+"\n", args...) // there is nowhere left to report a failure
}

// print writes the value in the format of -o, or else calls asText.
func (p *printer) print(value any, asText func() error) error {
	switch p.format {
	case "json":
		encoder := json.NewEncoder(p.stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	case "yaml":
		data, err := yaml.Marshal(value)
		if err == nil {
			_, err = p.stdout.Write(data)
		}
		return err
	default:
		return asText()
	}
}

// printf writes the value in the format of -o, or else the text.
func (p *printer) printf(value any, format string, args ...any) error {
	return p.print(value, func() error {
		_, err := fmt.Fprintf(p.stdout, format, args...)
		return err
	})
}

// printList keeps stdout empty if there is nothing to list, as kubectl does.
func (p *printer) printList(value any, count int, what, table string) error {
	if count == 0 && p.format == "" {
		p.say("No %s found.", what)
		return nil
	}
	return p.printf(value, "%s", table)
}

// printStatus prints all that is known of a rollout, but for the numbers behind its plots.
func (p *printer) printStatus(status spec.Status) error {
	status.Series = nil
	return p.print(status, func() error { return view.Report(p.stdout, status, time.Now()) })
}

// printResult prints how a rollout ended. In JSON its lists are never null.
func (p *printer) printResult(status spec.Status) error {
	status.Warnings, status.Steps, status.Series = nonNil(status.Warnings), nonNil(status.Steps), nil
	p.concludeJob(status)
	return p.print(status, func() error { return view.Verdict(p.streamFor(status.Outcome), status) })
}

// finish prints a followed rollout's result, and sets the exit code.
func (p *printer) finish(status spec.Status, detached bool) error {
	p.exitCode = status.Outcome.ExitCode()
	if status.Outcome == spec.Running {
		status.Reason = "the rollout goes on: " + view.Doing(status, time.Now())
		status.Next = []string{fmt.Sprintf("Follow it with `serin watch %s`, or end it with `serin abort %[1]s`", commandArgs(status))}
		if status.Phase == spec.PhaseBaking && status.Until.IsZero() { // it bakes on another Temporal server
			status.Next = []string{fmt.Sprintf("`serin status %s` shows the verdict once there is one", commandArgs(status))}
		}
		if detached && hasStarted(status) {
			p.exitCode = 0
		}
	}
	return p.printResult(status)
}

// printAdjustment also sets the exit code.
func (p *printer) printAdjustment(report spec.Adjustment) error {
	p.exitCode = report.Outcome.ExitCode()
	report.Results, report.Errors, report.Warnings = nonNil(report.Results), nonNil(report.Errors), nonNil(report.Warnings)
	return p.print(report, func() error { return view.Adjustment(p.streamFor(report.Outcome), report) })
}

// printError gives an error the shape of the command's result, so that a script reads one kind of object.
func (p *printer) printError(err error, asAdjustment bool) (exitCode int) {
	v, isVerdict := errors.AsType[*verdict.Verdict](err)
	if !isVerdict {
		v = verdict.New("", spec.CauseInternal, "%v", err)
	}
	if asAdjustment {
		err = p.printAdjustment(spec.Adjustment{Outcome: v.Outcome, Cause: v.Cause, Reason: v.Reason, Details: v.Details})
	} else {
		status := p.subject
		status.Outcome, status.Cause, status.Reason, status.Details = v.Outcome, v.Cause, v.Reason, v.Details
		err = p.printResult(status)
	}
	if err != nil {
		p.say("serin: %s (and printing that failed: %v)", v.Reason, err)
	}
	return v.Outcome.ExitCode()
}

// streamFor sends a refusal or an error, as text, to stderr, where people look for those.
func (p *printer) streamFor(outcome spec.Outcome) io.Writer {
	if outcome == "" || outcome == spec.Refused {
		return p.stderr
	}
	return p.stdout
}

func nonNil[T any](items []T) []T { return append([]T{}, items...) }

// commandArgs is how a command names the rollout.
func commandArgs(status spec.Status) string {
	return strings.TrimSuffix(status.Deployment+" -n "+status.Namespace, " -n ")
}

// list is the JSON of a command that shows several things.
type list[T any] struct {
	metav1.TypeMeta
	Items []T `json:"items"`
}
