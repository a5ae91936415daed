// Package logs sends all logging, client-go's and Temporal's included, through zap.
package logs

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/go-logr/logr"
	"github.com/go-logr/zapr"
	"go.temporal.io/api/serviceerror"
	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
)

// New returns a logger for people, and makes it client-go's too.
func New(out io.Writer, level zapcore.Level) *zap.Logger {
	return newLogger(zapcore.NewConsoleEncoder, out, level)
}

// NewJSON is New for machines.
func NewJSON(out io.Writer, level zapcore.Level) *zap.Logger {
	return newLogger(zapcore.NewJSONEncoder, out, level)
}

func newLogger(encoder func(zapcore.EncoderConfig) zapcore.Encoder, out io.Writer, level zapcore.Level) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime = zapcore.ISO8601TimeEncoder
	logger := zap.New(zapcore.NewCore(encoder(encoding), zapcore.Lock(zapcore.AddSync(out)), level))
	klog.SetLogger(zapr.NewLogger(logger.Named("kubernetes")))
	return logger
}

// ForTemporal adapts a logger to Temporal's SDK.
func ForTemporal(logger *zap.Logger) temporallog.Logger {
	return quietLogger{temporallog.NewStructuredLogger(slog.New(logr.ToSlogHandler(zapr.NewLogger(logger))))}
}

// quietLogger drops the SDK's warnings about activities that their workflow has cancelled, which every rollout does.
type quietLogger struct{ temporallog.Logger }

func (c quietLogger) Warn(message string, fields ...any) {
	if !slices.ContainsFunc(fields, isRoutineEnd) {
		c.Logger.Warn(message, fields...)
	}
}

func (c quietLogger) Error(message string, fields ...any) {
	if !slices.ContainsFunc(fields, isRoutineEnd) {
		c.Logger.Error(message, fields...)
	}
}

func isRoutineEnd(field any) bool {
	err, _ := field.(error)
	_, workflowGone := errors.AsType[*serviceerror.NotFound](err)
	_, cutShort := errors.AsType[*serviceerror.Canceled](err)
	return workflowGone || cutShort || temporal.IsCanceledError(err) || errors.Is(err, context.Canceled)
}
