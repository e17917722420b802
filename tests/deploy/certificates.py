import subprocess


def self_signed(folder, names):
    certificate, key = folder / "fullchain.pem", folder / "privkey.pem"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=test"
    subprocess.run(
        [
            "openssl",
            *options.split(),
            "-addext",
            f"subjectAltName={names}",
            "-out",
            certificate,
            "-keyout",
            key,
        ],
        check=True,
        capture_output=True,
    )
    return certificate, key
