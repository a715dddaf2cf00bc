package main

import (
	"bytes"
	"fmt"
)

// bar is one shape's events per second.
type bar struct {
	shape             string
	debezium, postern float64
}

// chart draws each shape's rate as a multiple of Debezium's, on a ground that suits light and dark pages.
func chart(bars []bar) []byte {
	const left, width, top, step = 120, 480, 56, 40
	most := 1.0
	for _, b := range bars {
		most = max(most, b.postern/b.debezium)
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d" font-family="sans-serif" font-size="13" fill="#1f2933" role="img">
<title>Backlog drain, Postern beside Debezium</title>
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
<text x="16" y="30" font-size="15">Backlog drain: <tspan fill="#0b6e69" font-weight="bold">Postern, Avro and signed</tspan> beside <tspan fill="#6b7480" font-weight="bold">tuned Debezium, copying bytes</tspan></text>
`, top+step*len(bars)+8)
	for i, b := range bars {
		y := top + i*step
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+19, b.shape)
		draw := func(y int, perSecond float64, colour, note string) {
			length := width * perSecond / b.debezium / most
			fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%d">%s%s</text>`+"\n",
				left, y, length, colour, left+length+6, y+12, rate(perSecond), note)
		}
		draw(y, b.postern, "#0b6e69", ", "+ratio(b.postern, b.debezium))
		draw(y+16, b.debezium, "#a7b0ba", "")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
