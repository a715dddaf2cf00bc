package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/postern/postern/internal/display"
)

// maxLines is how many colours the style sheet has.
const maxLines = 6

// plot is a line chart in a square of 100 units, which the page stretches.
type plot struct {
	Title, Unit string
	Top, Middle string // labels of the scale
	Span        string
	Lines       []line
	Hidden      int // series with lower peaks than those shown
}

type line struct {
	Name, Now  string
	Path, Area string
}

// scale words a plot's values, and rounds its top up to a value that reads well.
type scale struct {
	word func(float64) string
	top  func(peak float64) float64
}

var (
	counted = scale{amount, func(peak float64) float64 {
		peak = max(peak, 2)
		unit := math.Pow(10, math.Floor(math.Log10(peak)))
		return 2 * unit * math.Ceil(peak/unit/2)
	}}
	sized = scale{
		func(v float64) string { return display.Bytes(int64(v)) },
		func(peak float64) float64 { return math.Pow(2, math.Ceil(math.Log2(max(peak, 64<<10)))) },
	}
)

func amount(v float64) string {
	if v < 10 && v != math.Trunc(v) {
		return fmt.Sprintf("%.1f", v)
	}
	return display.Number(int64(math.Round(v)))
}

func newPlot(title, unit string, by scale, samples []sample, values func(sample) map[string]float64) plot {
	peaks, peak := map[string]float64{}, 0.0
	for _, s := range samples {
		for name, v := range values(s) {
			peaks[name], peak = max(peaks[name], v), max(peak, v)
		}
	}
	names := slices.SortedFunc(maps.Keys(peaks), func(a, b string) int { return cmp.Or(cmp.Compare(peaks[b], peaks[a]), cmp.Compare(a, b)) })
	names = names[:min(len(names), maxLines)]
	slices.Sort(names) // so that a line keeps its colour

	last, top := samples[len(samples)-1], by.top(peak)
	span := max(last.at.Sub(samples[0].at), time.Minute)
	p := plot{
		Title: title, Unit: unit, Top: by.word(top), Middle: by.word(top / 2),
		Span: display.Age(time.Now().Add(-span)) + " ago", Hidden: len(peaks) - len(names),
	}
	for _, name := range names {
		l := trace(samples, func(s sample) (x, y float64, known bool) {
			v, known := values(s)[name]
			return 100 - 100*float64(last.at.Sub(s.at))/float64(span), 100 - 100*v/top, known
		})
		l.Name, l.Now = name, "not known"
		if v, known := values(last)[name]; known {
			l.Now = by.word(v)
		}
		p.Lines = append(p.Lines, l)
	}
	return p
}

// trace leaves a gap where a value is not known, so that an outage does not look like calm.
func trace(samples []sample, point func(sample) (x, y float64, known bool)) line {
	var path, area, run strings.Builder
	var from float64
	finish := func() {
		if run.Len() > 0 {
			fmt.Fprintf(&path, "M%sh0", run.String())
			fmt.Fprintf(&area, "M%sV100H%.1fZ", run.String(), from)
			run.Reset()
		}
	}
	for _, s := range samples {
		x, y, known := point(s)
		if !known {
			finish()
			continue
		}
		if run.Len() == 0 {
			from = x
		}
		fmt.Fprintf(&run, "%.1f,%.1f ", x, y)
	}
	finish()
	return line{Path: path.String(), Area: area.String()}
}
