package metrics

import (
	"math"
	"slices"
	"strconv"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"
)

// A native histogram changes its resolution as it fills, but powers of two are bucket bounds at every resolution. So it is read as a
// classic histogram with those bounds, which are the same for every pod. These powers cover a millisecond to a minute, in any unit.
const lowestPower, highestPower = -10, 36

// A nativeBucket counts the observations up to its bound, and above that of the one before.
type nativeBucket struct{ bound, count float64 }

func classicBuckets(name string, labels model.Metric, buckets []nativeBucket) (series model.Vector) {
	const rounding = 1 + 1e-9
	for power := lowestPower; power <= highestPower; power++ {
		bound, within := math.Ldexp(1, power), 0.0
		for _, bucket := range buckets {
			if bucket.bound <= bound*rounding {
				within += bucket.count
			}
		}
		series = append(series, bucketSeries(name, labels, strconv.FormatFloat(bound, 'g', -1, 64), within))
	}
	return series
}

func renamed(name string, labels model.Metric, value float64) *model.Sample {
	labels = labels.Clone()
	labels[model.MetricNameLabel] = model.LabelValue(name)
	return &model.Sample{Metric: labels, Value: model.SampleValue(value)}
}

func bucketSeries(name string, labels model.Metric, bound string, within float64) *model.Sample {
	series := renamed(name+bucketSuffix, labels, within)
	series.Metric[model.BucketLabel] = model.LabelValue(bound)
	return series
}

// nativeBucketsOf gives the finite buckets of the histograms in a pod's page that have no classic ones.
func nativeBucketsOf(family *dto.MetricFamily) (series model.Vector) {
	// Go's client gives a native histogram the classic bucket +Inf, to hold an exemplar.
	isFinite := func(bucket *dto.Bucket) bool { return !math.IsInf(bucket.GetUpperBound(), 1) }
	for _, metric := range family.GetMetric() {
		histogram := metric.GetHistogram()
		if histogram == nil || histogram.Schema == nil || slices.ContainsFunc(histogram.GetBucket(), isFinite) {
			continue
		}
		labels := model.Metric{}
		for _, pair := range metric.GetLabel() {
			labels[model.LabelName(pair.GetName())] = model.LabelValue(pair.GetValue())
		}
		series = append(series, classicBuckets(family.GetName(), labels, bucketsOf(histogram))...)
	}
	return series
}

// bucketsOf undoes the encoding: spans say which buckets exist, and each count is the difference from the one before.
func bucketsOf(histogram *dto.Histogram) []nativeBucket {
	buckets := []nativeBucket{{histogram.GetZeroThreshold(), float64(histogram.GetZeroCount())}}
	deltas, index, count := histogram.GetPositiveDelta(), 0, int64(0)
	for _, span := range histogram.GetPositiveSpan() {
		index += int(span.GetOffset())
		length := min(int(span.GetLength()), len(deltas))
		for _, delta := range deltas[:length] {
			count += delta
			buckets = append(buckets, nativeBucket{math.Exp2(math.Ldexp(float64(index), -int(histogram.GetSchema()))), float64(count)})
			index++
		}
		deltas = deltas[length:]
	}
	return buckets
}

// asClassic turns a native histogram in Prometheus's answer into the series of a classic one.
func asClassic(name string, native *model.Sample) model.Vector {
	var buckets []nativeBucket
	for _, bucket := range native.Histogram.Buckets {
		buckets = append(buckets, nativeBucket{float64(bucket.Upper), float64(bucket.Count)})
	}
	count := float64(native.Histogram.Count)
	return append(classicBuckets(name, native.Metric, buckets), bucketSeries(name, native.Metric, "+Inf", count),
		renamed(name+countSuffix, native.Metric, count), renamed(name+sumSuffix, native.Metric, float64(native.Histogram.Sum)))
}
