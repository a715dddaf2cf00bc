// Package campus holds the contracts of the campus example and the events generated from them.
package campus

import "embed"

//go:generate go run ../../cmd/postern schemas gen . --out .

// Contracts holds the .avsc files.
//
//go:embed *.avsc
var Contracts embed.FS
