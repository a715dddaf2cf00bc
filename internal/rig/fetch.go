package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// lookPath finds an installed program.
func lookPath(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed: `make test` installs it or says how", name)
}

// Program finds an installed program, such as java, node or chromium. Without it the test fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := lookPath(name)
	Check(t, err)
	return path
}

func run(ctx context.Context, program string, args ...string) error {
	path, err := lookPath(program)
	if err == nil {
		_, err = Exec(ctx, Command{Path: path, Args: args})
	}
	return err
}

// fetchJars returns a folder of Maven artifacts with all that they need at run time. Each is
// "group:artifact:version"; or "group:artifact:version:type:classifier", which comes without its
// dependencies; or "!group", which leaves that group out.
func fetchJars(ctx context.Context, artifacts ...string) (string, error) {
	const alone = "<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>"
	var dependencies strings.Builder
	var excluded []string
	for _, artifact := range artifacts {
		if group, ok := strings.CutPrefix(artifact, "!"); ok {
			excluded = append(excluded, group)
			continue
		}
		p, extra := strings.Split(artifact, ":"), ""
		if len(p) == 5 {
			extra = fmt.Sprintf("<type>%s</type><classifier>%s</classifier>%s", p[3], p[4], alone)
		} else if len(p) != 3 {
			return "", fmt.Errorf("%q is not group:artifact:version", artifact)
		}
		fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>%s</dependency>\n",
			p[0], p[1], p[2], extra)
	}
	return cached("jars", artifacts, func(dir string) error {
		pom := filepath.Join(dir, "pom.xml")
		text := "<project><modelVersion>4.0.0</modelVersion><groupId>postern</groupId><artifactId>rig</artifactId>" +
			"<version>1</version><packaging>pom</packaging><dependencies>\n" + dependencies.String() + "</dependencies></project>"
		if err := os.WriteFile(pom, []byte(text), 0o644); err != nil {
			return err
		}
		// A repository of our own, since Maven's is not safe for two writers.
		repository := filepath.Join(filepath.Dir(dir), "maven")
		return locked(repository+".lock", func() error {
			return run(ctx, "mvn", "--batch-mode", "--quiet", "--file", pom, "-Dmaven.repo.local="+repository, "dependency:copy-dependencies",
				"-DincludeScope=runtime", "-DoutputDirectory="+dir, "-DexcludeGroupIds="+strings.Join(excluded, ","))
		})
	})
}

// Jars is fetchJars for a test.
func Jars(t testing.TB, artifacts ...string) string {
	t.Helper()
	dir, err := fetchJars(t.Context(), artifacts...)
	Check(t, err)
	return dir
}

// Conda returns the bin folder of an environment with conda-forge's packages, each "name=version".
func Conda(t testing.TB, packages ...string) string {
	t.Helper()
	dir, err := cached("conda", packages, func(dir string) error {
		// The packages' own cache lies beside the environment, whose files may be links into it.
		return run(t.Context(), "micromamba", append([]string{
			"create", "--yes", "--quiet", "--root-prefix", filepath.Join(filepath.Dir(dir), "mamba"),
			"--prefix", filepath.Join(dir, "env"), "--override-channels", "--channel", "conda-forge",
		}, packages...)...)
	})
	Check(t, err)
	return filepath.Join(dir, "env", "bin")
}

// Python returns an interpreter that has the other implementations that tests compare with.
func Python(t testing.TB) string {
	t.Helper()
	packages := []string{
		"confluent-kafka[avro,schemaregistry]==2.16.2",
		"cryptography==51.0.1",
		"fastavro==1.16.0",
		"http-message-signatures==3.0.0",
		"requests==2.34.2",
	}
	const interpreter = "bin/python"
	dir, err := cached("python", packages, func(dir string) error {
		if err := run(t.Context(), "python3", "-m", "venv", dir); err != nil {
			return err
		}
		return run(t.Context(), filepath.Join(dir, interpreter), append([]string{"-m", "pip", "install", "--quiet"}, packages...)...)
	})
	Check(t, err)
	return filepath.Join(dir, interpreter)
}

// NodeModules returns a folder for NODE_PATH that holds npm packages, each "name@version".
func NodeModules(t testing.TB, packages ...string) string {
	t.Helper()
	dir, err := cached("node", packages, func(dir string) error {
		return run(t.Context(), "npm", append([]string{"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"}, packages...)...)
	})
	Check(t, err)
	return filepath.Join(dir, "node_modules")
}
