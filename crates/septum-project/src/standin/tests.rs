use super::*;

const PATH: &str = "app/.env";

fn mask(format: Format, text: &str) -> Option<String> {
    format
        .mask(Path::new(PATH), text.as_bytes(), b"")
        .map(|shown| String::from_utf8(shown).unwrap())
}

fn restore(format: Format, real: &str, edited: &str) -> String {
    String::from_utf8(format.restore(Path::new(PATH), real.as_bytes(), edited.as_bytes())).unwrap()
}

/// Checks the shown text, with `*` for each stand-in, and that it restores to the real one and is stable.
#[track_caller]
fn check(format: Format, real: &str, expected: &str) {
    let shown = mask(format, real).unwrap_or_else(|| real.to_owned());
    let stars =
        splice(shown.as_bytes(), shown.match_indices(MARK).map(|(at, _)| (at..at + LENGTH, "*")));
    assert_eq!(stars.as_bstr(), expected);
    assert_eq!(restore(format, real, &shown), real);
    assert_eq!(mask(format, &shown), None, "a file of stand-ins bears no secret");
}

#[test]
fn dotenv_keys_stay_and_values_go() {
    for (real, expected) in [
        (
            "A=s3cret\nexport B = \"two words\" # why\nC='x#y'\nD=a#b\n",
            "A=*\nexport B = \"*\" # why\nC='*'\nD=*\n",
        ),
        ("\u{feff}A=s3cret\r\nPORT=80\r\nB=\"x\"\r\n", "\u{feff}A=*\r\nPORT=80\r\nB=\"*\"\r\n"),
        ("A=\"one\ntwo \\\" three\"\nB=x", "A=\"*\"\nB=*"),
        ("A=\"open\nB=\"closed\"\n", "A=*\nB=\"*\"\n"),
        ("A=\"ab\"cd\nB=one\\\ntwo\n", "A=*\nB=*\n"),
        ("A=-----BEGIN KEY-----\nQUJD=\n-----END KEY-----\nB=1\n", "A=*\nB=1\n"),
        ("TOKEN: s3cret\nc2VjcmV0Cg==\n", "*\n*\n"),
        (
            "# OLD=s3cret\n# The staging key, was sk-123\n# password: hunter\n",
            "# OLD=*\n# The staging key, was *\n# password: *\n",
        ),
        (
            "A= # none yet\nPIN=1234\nDB_PASSWORD=123456\nCARD=4111111111111111\n",
            "A= # none yet\nPIN=*\nDB_PASSWORD=*\nCARD=*\n",
        ),
        (
            "A=http://u:p@localhost:1\nB=http://localhost:1/hook/abc\nNODE_ENV=sk-1\n",
            "A=*\nB=*\nNODE_ENV=*\n",
        ),
        ("A\0=\0x\0", "*"),
    ] {
        check(Format::DotEnv, real, expected);
    }
}

#[test]
fn harmless_values_stay() {
    let text = "PORT=3000\nDEBUG=true\nNODE_ENV=production\nMAX_TOKENS=4096\nRATE=0.5\nEMPTY=\nURL=http://localhost:3000\nKEY=${OTHER}\n";
    assert_eq!(mask(Format::DotEnv, text), None);
}

#[test]
fn settings_lose_only_credentials() {
    for (real, expected) in [
        (
            "[remote \"o\"]\n\turl = https://u:p@ss@h.test/r\n",
            "[remote \"o\"]\n\turl = https://*@h.test/r\n",
        ),
        (
            "url = https://tok@h.test/r\nurl = https://u:a/b@h.test/r\n",
            "url = https://*@h.test/r\nurl = https://*@h.test/r\n",
        ),
        (
            "[url \"https://tok@h.test/\"]\n\tinsteadOf = h:\n",
            "[url \"https://*@h.test/\"]\n\tinsteadOf = h:\n",
        ),
        ("[http]\n\textraHeader = AUTHORIZATION: basic abc\r\n", "[http]\n\textraHeader = *\r\n"),
        ("helper = \"!f() { echo password=abc; }; f\"\n", "helper = \"!f() { echo password=*\"\n"),
        ("url = https://h.test/r?private_token=abc\n", "url = https://h.test/r?private_token=*\n"),
        ("url = ssh://u:pw@h.test/r\n", "url = ssh://*@h.test/r\n"),
        (
            "//h.test/:_authToken=abc\n_auth = \"abc\"\nfund=false\n",
            "//h.test/:_authToken=*\n_auth = \"*\"\nfund=false\n",
        ),
        ("\"//h.test/:_authToken\" \"abc\"\n", "\"//h.test/:_authToken\" \"*\"\n"),
        ("npmAuthToken: >-\n  abc\nnodeLinker: pnp\n", "npmAuthToken: *\nnodeLinker: pnp\n"),
        (
            "{\"private_key\":\"a\\nb\",\"id\":\"c\",\"client_secret\": \"d\"}",
            "{\"private_key\":\"*\",\"id\":\"c\",\"client_secret\": \"*\"}",
        ),
    ] {
        check(Format::Settings, real, expected);
    }
}

#[test]
fn ordinary_settings_bear_no_secret() {
    let text = "[remote \"o\"]\n\turl = ssh://git@h.test/r\n\turl = git@h.test:r\n\tfetch = +refs/heads/token:refs/x\n\
                [branch \"fix-token\"]\n\tmerge = refs/heads/fix-token\n[user]\n\tsigningkey = ABC\n\
                registry=https://h.test:8080/@scope/\n//h.test/:_authToken=${NPM_TOKEN}\nalways-auth=true\n";
    assert_eq!(mask(Format::Settings, text), None);
}

#[test]
fn stripping_leaves_usable_settings() {
    let text = b"index-url = https://u:p@h.test/simple\ntoken = \"\"\"\nabc\"\"\"\n  <password>x</password>\nfund=false";
    assert_eq!(
        settings::strip(text).as_bstr(),
        "index-url = https://h.test/simple\n  <password></password>\nfund=false"
    );
}

#[test]
fn key_files_keep_their_public_parts() {
    let block = |label: &str, body: &str| {
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    };
    let public = block("CERTIFICATE", "Y2VydA==") + &block("PUBLIC KEY", "cHVi");
    check(
        Format::Key,
        &(block("EC PRIVATE KEY", "a\nb") + &public),
        &(block("EC PRIVATE KEY", "*") + &public),
    );
    check(Format::Key, &public, &public);
    check(Format::Key, "0123456789abcdef\n", "*\n");
    check(Format::Opaque, "machine h.test password x\n", "*\n");
}

#[test]
fn a_stand_in_says_nothing_of_the_value() {
    assert_eq!(mask(Format::DotEnv, "A=one\n"), mask(Format::DotEnv, "A=a much longer one\n"));
}

#[test]
fn values_follow_their_stand_ins_through_an_edit() {
    let real = "A=first\nB=second\nC=third\nD=fourth\n";
    let shown = mask(Format::DotEnv, real).unwrap();
    let line: Vec<_> = shown.lines().collect();
    let edited =
        format!("{}\nRENAMED{}\nC=replaced\n# {}\nNEW=1\n", line[1], &line[0][1..], line[3]);
    assert_eq!(
        restore(Format::DotEnv, real, &edited),
        "B=second\nRENAMED=first\nC=replaced\n# D=fourth\nNEW=1\n"
    );
}

#[test]
fn a_foreign_or_mangled_stand_in_never_replaces_a_value() {
    let other = Format::DotEnv.mask(Path::new("other/.env"), b"A=theirs\nB=theirs\n", b"").unwrap();
    let other = String::from_utf8(other).unwrap();
    assert_eq!(
        restore(Format::DotEnv, "A=ours\n", &other),
        format!("A=ours\n{}\n", other.lines().nth(1).unwrap())
    );
    let shouted = mask(Format::DotEnv, "A=ours\n").unwrap().to_uppercase();
    assert_eq!(restore(Format::DotEnv, "A=ours\n", &shouted), "A=ours\n");
}

#[test]
fn a_value_is_not_put_where_the_next_run_would_read_it() {
    let real = "_authToken=s3cret\n";
    let shown = mask(Format::Settings, real).unwrap();
    let edited = shown.replace("_authToken", "note");
    assert_eq!(restore(Format::Settings, real, &edited), edited);
}

#[test]
fn any_text_survives_the_round_trip() {
    let pieces = [
        "A",
        "token",
        "=",
        " ",
        "\n",
        "\r\n",
        "#",
        "\"",
        "'",
        "\\",
        ":",
        "x9",
        "https://",
        "@",
        "[",
        "é",
        "-----BEGIN ",
        "KEY-----",
        "-----END ",
        "export ",
        "<",
        ";",
        ",",
        "key",
        "sk-0123456789abcdefghij",
        "PRIVATE KEY-----",
        ">",
        "]",
        "{",
        "}",
        "|",
        "<<A\n",
        "<token>",
        "</token>",
        ": ",
    ];
    let mut state = 1_u64;
    for _ in 0..5000 {
        let mut next = || {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            pieces[(state >> 33) as usize % pieces.len()]
        };
        let real: String = (0..14).map(|_| next()).collect();
        settings::strip(real.as_bytes());
        without_credentials(real.as_bytes());
        for format in [
            Format::DotEnv,
            Format::Settings,
            Format::Key,
            Format::Data,
            Format::Source,
            Format::Document,
        ] {
            let shown = mask(format, &real).unwrap_or_else(|| real.clone());
            assert_eq!(restore(format, &real, &shown), real, "{format:?} {shown:?}");
        }
    }
}

#[test]
fn values_that_never_end_are_masked_in_one_pass() {
    // Reading the rest of the file again for each line would take hours.
    let continued = format!("token=x\\{}secret=hunter2", "\n".repeat(3_000_000));
    for format in [Format::DotEnv, Format::Settings] {
        assert!(!mask(format, &continued).unwrap().contains("hunter2"));
    }
    let blocks = format!("{}{}", "A=-----BEGIN x\n".repeat(20_000), "-".repeat(3_000_000));
    assert!(!mask(Format::DotEnv, &blocks).unwrap().contains("BEGIN"));
}

#[test]
fn a_file_that_is_not_text_gets_its_content_back() {
    for format in [Format::DotEnv, Format::Settings] {
        check(format, "t\0o\0k\0e\0n\0=\0x\0", "*");
    }
}

#[test]
fn logins_leave_urls_and_nothing_else_does() {
    for (real, expected) in [
        (
            "https://me:p@ss@a.test/@scope,http://b.test:80,https://token@c.test",
            "https://a.test/@scope,http://b.test:80,https://c.test",
        ),
        ("https://me:p/ss@a.test/x https://me:/s@b.test", "https://a.test/x https://b.test"),
        ("https://me:12/ss@a.test", "https://a.test"),
    ] {
        assert_eq!(without_credentials(real.as_bytes()).as_bstr(), expected);
    }
    let plain = "me@a.test https://a.test:8080/@scope/b https://a.test:8080/b@1.0";
    assert_eq!(without_credentials(plain.as_bytes()).as_bstr(), plain);
}

#[test]
fn mavens_headers_and_bundlers_logins_are_credentials() {
    let header = "<httpHeaders>\n<name>Private-Token</name>\n<value>@</value>\n</httpHeaders>\n";
    for text in [header, "BUNDLE_PATH: \"vendor\"\nBUNDLE_GEMS__H__COM: \"@\"\n"] {
        check(Format::Settings, &text.replace('@', "abc"), &text.replace('@', "*"));
    }
}

#[test]
fn an_applications_settings_lose_only_literals() {
    let data = [
        r#"{"auth": {"token": "@", "key": "name", "retries": 3}, "pin": 4, "pad_token": "<pad>"}"#,
        r#"{"args": ["--api-key", "@"], "headers": {"Authorization": "@"}, "apiKey": "${KEY}"}"#,
        r#"{"Default": "Server=db;Password=@;Pooling=true", "url": "https://h.test/?token=@&a=b"}"#,
        "db:\n  password: @\n  url: postgres://@@db/app\nauth:\n  secret: <%= ENV['S'] %>\n",
        "environment:\n  - DB_PASSWORD=@\n  - PORT=80\nclient-key-data: @\n",
        "pin = 17\nmax_token = 100000\nread -p \"Password: \" given\nAPI_KEY=\"@\"\n",
        r#"{"ai.maxToken": 100, "secret": "@"}"#,
        "spring.datasource.password=@\nexport API_TOKEN=@\nAPI_KEY=@ ./run\nPASS=$given\n",
        r#"<add key="ClearTextPassword" value="@" /><password>@</password>"#,
    ];
    let source = [
        "SECRET_KEY = '@'\nPASSWORD = os.environ['P']\ntoken = other\nc['API_KEY'] = \"@\"\n",
        "p = input(\"Password: \")\nAPI_KEY = \"@\"\n",
        "define( 'DB_PASSWORD', '@' );\n$a = ['secret' => '@', 'key' => 'id'];\n",
    ];
    for (format, texts) in [(Format::Data, &data[..]), (Format::Source, &source)] {
        for text in texts {
            let with = |value| text.replace("@@", "@\0").replace('@', value).replace('\0', "@");
            check(format, &with("hunter"), &with("*"));
        }
    }
    check(Format::Data, "password: 123456\n", "password: *\n");
    let crowd = "key=a\n".repeat(5000);
    check(Format::Data, &format!("{crowd}token: hunter\n"), &format!("{crowd}token: *\n"));
    check(Format::Data, "openai: sk-0123456789abcdefghij\n", "openai: *\n");
    let pem = "a: |\n  -----BEGIN PRIVATE KEY-----\n  @\n  -----END PRIVATE KEY-----\n";
    check(Format::Data, &pem.replace('@', "QUJD\n  REVG"), &pem.replace('@', "*"));
}

#[test]
fn a_literal_is_not_put_where_its_shape_would_show_it() {
    let real = "password: hunter\ntoken: other\n";
    let shown = mask(Format::Data, real).unwrap();
    for name in ["note", "key"] {
        let restored = restore(Format::Data, real, &shown.replace("password", name));
        assert!(!restored.contains("hunter") && restored.ends_with("token: other\n"), "{restored}");
    }
}

const TOKEN: &str = "ghp_0123456789abcdefghijABCDEFGHIJ";

/// Checks a text in which `@` is a plain secret and `%` one of a well-known shape.
#[track_caller]
fn check_marked(format: Format, text: &str) {
    check(format, &text.replace('@', "hunter").replace('%', TOKEN), &text.replace(['@', '%'], "*"));
}

#[test]
fn dotted_and_qualified_names_and_shapes_count_in_all_settings() {
    for text in [
        "<a><sonar.token>@</sonar.token><gpg.passphrase>\n @\n</gpg.passphrase><id>a</id></a>",
        "<db.password>@</db.password>\n<sonar.login>@</sonar.login><api.key>@</api.key>",
        "github_pat = \"@\"\ndb_password_prod = \"@\"\ndb_password_file = \"a\"\nother = \"%\"\n",
        "secret_key_base: @\nAPI_TOKEN_2: @\n# was %\nmax_tokens = 100\n",
        "%\n",
    ] {
        check_marked(Format::Settings, text);
        check_marked(Format::Data, text);
    }
    check_marked(Format::Settings, "[branch \"sk-12-fix-the-login-form\"]\n[alias]\n\tpin = tag\n");
}

#[test]
fn lists_tables_and_here_documents_keep_their_syntax() {
    for text in [
        "api_keys = [\"@\", \"@\"]\nzones = [\"a\"]\n",
        "passwords = {\n  a = \"@\"\n  \"b\" = \"@\"\n}\nregion = \"a\"\n",
        "{\"github-oauth\": {\n  \"h.test\": \"@\"\n}, \"id\": \"a\"}",
        "private_key = <<-EOT\n  @\n  EOT\nregion = \"a\"\n",
    ] {
        check_marked(Format::Settings, text);
    }
    check(Format::Settings, "key = <<EOT\none\ntwo\nEOT\n", "key = <<EOT\n*\nEOT\n");
}

#[test]
fn a_document_of_secrets_keeps_only_its_keys() {
    for text in [
        "---\nbase: &base\n  stripe: @ # was %\n  port: 80\n  list:\n    - @\n    - a: '@'\n# old: @\n",
        "kind: Secret\nflow: [@, {a: @}]\ntext: |\n  @\nnext: \"@\"\n",
        r#"{"stripe":"@","n":12345678901,"on":true,"all":["@",{"a":"@"}]}"#,
    ] {
        check_marked(Format::Document, text);
    }
    check(
        Format::Document,
        "a: b: c, d\ne: >-\n  f: g\n\n  h\npin: 12\n",
        "a: *\ne: >-\n  *\npin: *\n",
    );
    assert_eq!(Format::of(b"", b"secrets.yaml"), Some(Format::Document));
}

#[test]
fn stripping_spares_what_shares_a_line_with_a_credential() {
    for text in [
        "<server><id>a</id><password>@</password>\n</server><a>-Dtoken=@</a><!-- token: @\n-->",
        "registry = { url = \"https://h.test\", token = \"@\" }\n; was @\n",
    ] {
        let stripped = settings::strip(text.replace('@', TOKEN).as_bytes());
        assert_eq!(stripped.as_bstr(), text.replace('@', ""));
    }
}

#[test]
fn variables_lose_the_credentials_in_queries_and_options() {
    for text in ["https://h.test/s?token=@&a=b,direct", "-q --api-token=@ -Ddb.password=@ -x"] {
        let passed = without_credentials(text.replace('@', "hunter").as_bytes());
        assert_eq!(passed.as_bstr(), text.replace('@', ""));
    }
    assert_eq!(without_credentials(b"--token hunter -x").as_bstr(), "--token= -x");
    for plain in
        ["auth=debug,token=info", "-DHAVE_TOKEN=1 --no-auth a --sort-key=id", "*.key=01;35"]
    {
        assert_eq!(without_credentials(plain.as_bytes()).as_bstr(), plain);
    }
}
