// Package versions is what the campus's services gain in docs/versions.md: version 2 of their contracts,
// a producer's code that writes both versions, and a consumer's code that reads the new one.
package versions

//go:generate go run ../../../cmd/postern schemas gen contracts --out .
