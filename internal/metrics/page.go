package metrics

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const (
	maxPageBytes = 16 << 20
	// A survey keeps this many series of each metric, and of a whole page. That is enough to recognise them.
	seriesSurveyed, pageSurveyed = 500, 20_000
)

var errTooLarge = fmt.Errorf("its page is over %d MiB", maxPageBytes>>20)

// A page is the series that were kept of one scrape, or of one query.
type page struct {
	series model.Vector
	// types and units are what the page declares, by the name in the declaration.
	types, units map[string]string
	// checksum shows whether a page was repeated from a cache.
	checksum uint32
}

// A filter says whether to keep the next series of a metric.
type filter func(name string) bool

func only(names []string) filter {
	return func(name string) bool { return slices.Contains(names, name) }
}

func survey() filter {
	kept, all := map[string]int{}, 0
	return func(name string) bool {
		// A page of many metrics must not crowd out the one that counts requests.
		if kept[name] >= seriesSurveyed || all >= pageSurveyed && kept[name] > 0 && !hasRequestWord(name) || all >= 2*pageSurveyed {
			return false
		}
		kept[name]++
		all++
		return true
	}
}

// readText reads Prometheus's text format and OpenMetrics. It parses only the lines that are kept, and each metric on its
// own, so that the rest of a page costs no memory and cannot spoil it. With a *syntaxError, the page still has the other metrics.
func readText(body io.Reader, keep filter) (page, error) {
	read, kept, checksum := page{types: map[string]string{}, units: map[string]string{}}, map[string][]byte{}, crc32.NewIEEE()
	limited := &io.LimitedReader{R: io.TeeReader(body, checksum), N: maxPageBytes + 1}
	lines := bufio.NewScanner(limited)
	lines.Split(scanLinesOnce())
	lines.Buffer(nil, maxPageBytes+2)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if bytes.HasPrefix(line, []byte("#")) {
			read.declare(line)
			continue
		}
		end := bytes.IndexAny(line, "{ \t")
		if end <= 0 {
			continue
		}
		if name := string(line[:end]); keep(name) {
			kept[name] = append(append(kept[name], upToValue(line, end)...), '\n')
		}
	}
	if limited.N == 0 {
		return page{}, errTooLarge
	}
	if err := lines.Err(); err != nil {
		return page{}, err
	}
	read.checksum = checksum.Sum32()
	var failure error
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		series, err := parseLines(kept[name])
		if err != nil && (failure == nil || mayCountRequests(name)) {
			failure = &syntaxError{name, err}
		}
		read.series = append(read.series, series...)
	}
	return read, failure
}

// scanLinesOnce is like bufio.ScanLines, but does not search a long line again from its start after each read.
func scanLinesOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

type syntaxError struct {
	metric string
	cause  error
}

func (e *syntaxError) Error() string {
	return "its lines of " + e.metric + " are not in Prometheus's format"
}
func (e *syntaxError) Unwrap() error { return e.cause }

func (p page) declare(comment []byte) {
	if !bytes.HasPrefix(comment, []byte("# TYPE ")) && !bytes.HasPrefix(comment, []byte("# UNIT ")) ||
		len(p.types)+len(p.units) > pageSurveyed {
		return
	}
	switch fields := strings.Fields(string(comment)); {
	case len(fields) != 4:
	case fields[1] == "TYPE":
		p.types[fields[2]] = fields[3]
	default:
		p.units[fields[2]] = fields[3]
	}
}

// upToValue cuts off a timestamp and an exemplar, which OpenMetrics writes in ways that the text parser refuses.
func upToValue(line []byte, nameEnd int) []byte {
	at, quoted := nameEnd, false
	for inLabels := bytes.HasPrefix(bytes.TrimLeft(line[at:], " \t"), []byte("{")); inLabels && at < len(line); at++ {
		switch {
		case quoted && line[at] == '\\':
			at++
		case line[at] == '"':
			quoted = !quoted
		case !quoted && line[at] == '}':
			inLabels = false
		}
	}
	value := bytes.TrimLeft(line[min(at, len(line)):], " \t")
	if end := bytes.IndexAny(value, " \t"); end >= 0 {
		return line[:len(line)-len(value)+end]
	}
	return line
}

func parseLines(lines []byte) (model.Vector, error) {
	var parser expfmt.TextParser
	families, err := parser.TextToMetricFamilies(bytes.NewReader(lines))
	if err != nil {
		return nil, err
	}
	return expfmt.ExtractSamples(&expfmt.DecodeOptions{}, slices.Collect(maps.Values(families))...)
}

// readProtobuf reads the only format that has a native histogram's buckets.
func readProtobuf(body io.Reader, format expfmt.Format, keep filter) (read page, _ error) {
	limited := &io.LimitedReader{R: body, N: maxPageBytes + 1}
	data, err := io.ReadAll(limited)
	if limited.N == 0 {
		return page{}, errTooLarge
	}
	if err != nil {
		return page{}, err
	}
	if !isFramed(data) {
		return page{}, &syntaxError{"protobuf", io.ErrUnexpectedEOF}
	}
	for decoder := expfmt.NewDecoder(bytes.NewReader(data), format); ; {
		var family dto.MetricFamily
		if err := decoder.Decode(&family); errors.Is(err, io.EOF) {
			return read, nil
		} else if err != nil {
			return page{}, &syntaxError{family.GetName(), err}
		}
		if name := family.GetName(); !keep(name) && !keep(name+countSuffix) {
			continue
		}
		series, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, &family)
		if err != nil {
			return page{}, &syntaxError{family.GetName(), err}
		}
		read.series = append(append(read.series, series...), nativeBucketsOf(&family)...)
	}
}

// isFramed checks the length before each message, since the decoder allocates whatever that claims.
func isFramed(data []byte) bool {
	for len(data) > 0 {
		length, width := binary.Uvarint(data)
		if width <= 0 || length > uint64(len(data)-width) {
			return false
		}
		data = data[width+int(length):]
	}
	return true
}

func nameOf(series *model.Sample) string { return string(series.Metric[model.MetricNameLabel]) }

func (p page) byName() map[string]model.Vector {
	metrics := map[string]model.Vector{}
	for _, s := range p.series {
		metrics[nameOf(s)] = append(metrics[nameOf(s)], s)
	}
	return metrics
}
