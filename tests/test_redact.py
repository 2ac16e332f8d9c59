"""redact(), called as a user's own script would call it. The cases in redact.jsonl are model-labelled."""

import json
import random
import string

import pytest

from support.home import ROOT

# {word} becomes a fresh password, {token} 32 letters and digits, {hex} 32 hex digits, and {bytes} 16 numbers.
SECRET_FORMS = r"""
password: {word}
  admin_password: "{word}"
{{"user": "sam", "password": "{word}"}}
{{\"clientSecret\":\"{word}\"}}
PGPASSWORD={word} psql -h db
MYSQL_PWD={word}
      - SMTP_PASS={word}
Server=db;User Id=sa;Password={word};Encrypt=true
wpa_passphrase={word}
PrivateKey = {token}AbCdEfGhIjk=
PresharedKey = {token}AbCdEfGhIjk=
SECRET_KEY_BASE={hex}
MEILI_MASTER_KEY={token}
PUSHOVER_USER_KEY={token}
$db['password'] = '{word}';
'dbpassword' => '{word}',
hashedPassword = "$6$salt${token}";
sam:$y$j9T${token}:19000:0:99999:7:::
"auth": "{token}=="
<password>{word}</password>
mysql -u root -p{word} shop
redis-cli -h pi -a {word} ping
ipmitool -I lanplus -H bmc -U admin -P {word} power status
smbclient //nas/media -U sam%{word}
docker login -u sam -p {word} registry.lan
tailscale up --authkey {token}
influx query --token {token}
openssl enc -aes-256-cbc -pass pass:{word}
snmpwalk -v2c -c {word} switch
nmcli dev wifi connect Home password {word}
htpasswd -bc /etc/nginx/users sam {word}
echo 'sam:{word}' | sudo chpasswd
echo {word} | sudo -S true
curl -su sam:{word} http://nas/
CREATE USER sam IDENTIFIED BY '{word}';
ALTER ROLE sam WITH PASSWORD '{word}';
machine nas login sam password {word}
requirepass {word}
Authorization: token {hex}
{{"Authorization": "Bearer {token}"}}
X-Plex-Token: {token}
PRIVATE-TOKEN: {token}
Cookie: theme=dark-blue; sid={token}
Cookie: a=1; sid={token}
Set-Cookie: session={token}; Path=/; HttpOnly
Authorization: PVEAPIToken=root@pam!anna=12345678-1234-1234-1234-{hex:.12}
http://nas:8989/api?apikey={hex}&page=2
https://maps.example.com/js?key={token}
otpauth://totp/nas?secret={token}&issuer=nas
redis://:{word}@pi:6379
smtp://sam@example.com:{word}@mail.example.com
https://discord.com/api/webhooks/123456789012345678/{token}
https://hooks.slack.com/services/T0000/B0000/{token}
the wifi password is {word}.
I changed the NAS password to {word} yesterday
password for grafana: {word}
my passphrase is "{word} and more"
the login is admin / {word}
the token for gitea is {hex}
here it is hf_{token}
and glpat-{token}
and xoxb-1234567890-{token}
and 123456789:AA{token}x
PLEX_CLAIM=claim-{token:.20}
here is the claim-{token:.20} from plex.tv
PlexOnlineToken="{token:.20}"
network_key: [{bytes}]
"network_key": [{bytes}],
KEY_S2_AccessControl={hex}
"S0_Legacy": "{hex}",
s2_access_control_key: {hex}
dataset networkkey {hex}
      encryption: {{key: "{token}AbCdEfGhIjk="}}
bindkey: {hex}
APP_KEY=base64:{token}AbCdEfGhIjk=
'passwordsalt' => '{token}',
API_TOKEN_PEPPER_1={token}
HASH_SALT={hex}
INFLUXDB_TOKEN={token}
N8N_ENCRYPTION_KEY={token}
PAPERLESS_DBPASS={word}
WEBPASSWORD={word}
ADMINPASS={word}
MQTTPASS={word}
rpcpassword={word}
UNIFI_PASSWD={word}
CLOUDFLARE_API={token}
RADARR_API={hex}
SONARR__AUTH__APIKEY={hex}
NEO4J_AUTH=neo4j/{word}
BASIC_AUTH=sam:{word}
NB_SETUP_KEY=12345678-1234-1234-1234-{hex:.12}
HBOX_KEY={token}
BOUNCER_KEY_traefik={token}
MINIO_KMS_SECRET_KEY=key:{token}
MC_HOST_lab=https://sam:{word}@nas:9000
B2_ACCOUNT_KEY=K001{token}
ENROLL_KEY={hex:.25}
TUNNEL_TOKEN={token}
webhook_id: {token}
authToken {token}
smtp_auth_password: {word}
routing_key: {hex}
pushover_user: {token:.30}
rocommunity {word} 192.0.2.0/24
snmp-server community {word} RO
enable secret {word}
option key '{word}'
option password '{word}'
uci set wireless.wifi.key='{word}'
wpa2-pre-shared-key={word}
stats auth admin:{word}
user sam insecure-password {word}
secret "{token}AbCdEfGhIjk=";
dns cloudflare {token}AbCdEfGh
createUser sam SHA {word} AES
WebUI\Password_PBKDF2="@ByteArray({token}==:{token}==)"
A temporary password is provided for this session: {token:.9}
Unseal Key 1: {token}AbCdEfGhIjkl
gotify://push.lan/A{token:.14}
gotifys://push.lan:8443/gotify/A{token:.14}?priority=high
pover://u{token:.29}@a{hex:.29}
pushover://shoutrrr:{token:.30}@u{hex:.29}/
discord://123456789012345678/{token}
discord://{token}@123456789012345678
slack://T0A1B2C3D/B0A1B2C3D/{token:.24}
pbul://o.{token}
mmosts://chat.lan/{hex:.26}
hassio://ha.lan/{token}
ntfy://{token:.16}
ifttt://{token:.22}/event
teams://{hex}@{token}/x
barks://bark.lan/{token:.22}
https://hc-ping.com/12345678-1234-1234-1234-{hex:.12}
https://hc.lan/ping/12345678-1234-1234-1234-{hex:.12}/fail
https://hc-ping.com/{token:.22}/nightly
https://chat.lan/hooks/{hex:.26}
https://maker.ifttt.com/trigger/door/with/key/{token:.22}
https://api.day.app/{token:.22}/hello
https://notifiarr.com/api/v1/notification/passthrough/12345678-1234-1234-1234-{hex:.12}
https://tracker.example/{hex}/announce
https://tracker.example/announce.php?passkey={hex}
https://portainer.lan/api/stacks/webhooks/12345678-1234-1234-1234-{hex:.12}
http://hue.lan/api/{token}AbCdEfGh/lights
rtsps://192.0.2.1:7441/{token:.16}?enableSrtp
mc alias set lab https://nas:9000 sam {word}
mc alias set --api s3v4 lab https://nas:9000 sam '{word}'
mc config host add lab https://nas:9000 sam {word}
mc admin user add lab sam {word}
garage key import --yes GK0123456789abcdef01234567 {hex}
cscli console enroll -e context c{hex:.24}
cscli bouncers add traefik -k {token}
rabbitmqctl add_user sam {word}
rabbitmqctl change_password sam {word}
grafana cli admin reset-admin-password {word}
mysqladmin -u root password {word}
samba-tool user create sam {word}
setup email add sam@example.com {word}
prosodyctl register sam example.com {word}
ipmitool user set password 2 {word}
rclone obscure {word}
rclone config create nas sftp host nas pass {word}
vault login {token}
vault operator unseal {token}AbCdEfGhIjkl
bw unlock {word}
bw login sam@example.com {word}
export BW_SESSION="{token}AbCd=="
ngrok config add-authtoken {token}
pro attach C{token:.28}
cloudflared service install {token}AbCdEfGh
occ config:system:set dbpassword --value={word}
influx setup --username sam --password {word}
redis-cli AUTH {word}
printf '{word}' | docker secret create db -
echo -n {word} | cryptsetup open /dev/sdb data
x11vnc -storepasswd {word} /etc/vnc
and hskey-auth-{token}
${{DB_PASSWORD:-{word}}}
"""
INNOCENT = """
PasswordAuthentication no
sam ALL=(ALL) NOPASSWD: /usr/bin/zpool status
passwd: files systemd
passwd: password updated successfully
Failed password for root from 192.0.2.7 port 22 ssh2
[sudo] password for sam:
password: !secret mqtt_password
password: "{{ vault_db_password }}"
api_key: <your-api-key>
API_KEY=your_api_key_here
password: ********
token = os.environ["HA_TOKEN"]
password = getpass.getpass()
passwordFile = config.sops.secrets.db.path;
proxy_pass http://127.0.0.1:8080;
max_tokens: 4096
token_type: bearer
password_min_length = 12
ssh_key: ~/.ssh/id_ed25519
secretName: grafana-admin
mkdir -p /srv/media && docker run -p 8080:80 -u 1000:1000 nginx
mysql -u root -p shop
docker login --password-stdin -u sam
ansible-playbook --ask-pass site.yml
curl -u "$USER:$PASS" http://nas/
postgres://immich:${DB_PASSWORD}@nas/immich
http://nas:8080/users/sam@example.com
Authorization: Bearer $TOKEN
Authorization: required for every call
The password is stored in 1Password
the password was changed on 2026-10-01
The password must be 12 characters long
The password for web1 is in the vault
Reset the password on nas01 tomorrow
The secret: always check the backups
the key is ed25519, and the public key is AAAAC3NzaC1lZDI1NTE5AAAAIBEzDFGTfvkasDL
ED25519 key fingerprint is SHA256:nThbg6kXUpJWGl7E1IGOCspRomTxdCARLviKw6E5SY8
sk-ssh-ed25519@openssh.com and task-runner-backup-nightly-2026
first pass: 12 files, second pass: done
a PEM file starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----
sha256-OURZPknrTjQrlNyxPdqzyqmU/81Wes1CUP/Ft1Rv/YI=
POSTGRES_PASSWORD: ${DB_PASSWORD:?set it in .env}
- API_TOKEN=${API_TOKEN:?required} and ${SECRET_KEY:?err}
echo ${TOKEN:0:8} ${PASSWORD:+given} ${DB_PASSWORD:-} ${DB_PASSWORD:-$OTHER}
rtsp://viewer:{FRIGATE_RTSP_PASSWORD}@camera:554/stream1
dns cloudflare {env.CF_API_TOKEN}
password: {$ADMIN_PASSWORD}
admin_password = $__file{/etc/secrets/grafana}
test: mysqladmin ping -p$$MYSQL_ROOT_PASSWORD
network_key: GENERATE
ext_pan_id: [221, 221, 221, 221, 221, 221, 221, 221]
PLEX_CLAIM=claim-xxxxxxxxxxxxxxxxxxxx
the claim-processing-service pod has no claim-storage-volume-0001
gotify://push.example.com/token and discord://webhook_id/webhook_token
gotify://${GOTIFY_HOST}/${GOTIFY_TOKEN}
slack://channel?team=T0A1B2C3D&id=C0A1B2C3D
https://hc-ping.com/your-uuid-here and https://github.com/git/hooks/pre-commit-checks
http://nas/api/v1/containers/4f0c2a9d81be4f0c2a9d81be/json
mc alias set lab https://nas:9000 $USER $SECRET
mc alias set lab https://nas:9000 ACCESS_KEY SECRET_KEY
mc admin user add lab sam && mc ls lab
vault login -method=userpass username=sam
bw unlock --raw
rclone obscure turns a password into a form that rclone reads
rocommunity public 192.0.2.0/24
option encryption 'psk2'
COMPASS=north BYPASS=always SONARR_API=http://sonarr:8989/api/v3 DOCKER_API=1.43
AUTH=oidc NEO4J_AUTH=none LDAP_AUTH=uid/people
"""


@pytest.fixture
def redact(home):
    def each(texts, **options):
        code = "import anna_cfg, json, sys; print(json.dumps([*map(anna_cfg.redact, json.load(sys.stdin))]))"
        return json.loads(
            home.ok("python3", "-c", code, stdin=json.dumps(texts), cwd=ROOT / "lib", **options)
        )

    return each


def test_the_sample_cases(redact):
    cases = [json.loads(line) for line in (ROOT / "tests/cases/redact.jsonl").read_text().splitlines()]
    texts = ["".join(case["parts"]) for case in cases]
    secrets = ["".join(case["secret_parts"]) for case in cases]
    assert len(cases) > 50
    assert redact(texts) == [
        t.replace(s, "[REDACTED]") if s else t for t, s in zip(texts, secrets, strict=True)
    ]


def test_random_secrets_vanish_in_every_form_and_a_second_pass_changes_nothing(redact):
    chance, cases = random.Random(1), []

    def pick(letters, count):
        return "".join(chance.choices(letters, k=count))

    for form in SECRET_FORMS.strip("\n").splitlines() * 20:
        values = {
            "word": pick(string.ascii_letters, chance.randint(6, 12))
            + pick(string.digits, 2)
            + pick("!#*x", 1),
            "token": pick(string.ascii_letters + string.digits, 28) + "7Qx2",
            "hex": pick("0123456789abcdef", 28) + "7ab2",
            "bytes": ", ".join(str(chance.randrange(256)) for _ in range(16)),
        }
        cases.append(
            (form.format(**values), [value[:6] for value in values.values()] + [values["word"][-5:]])
        )
    once = redact([text for text, _ in cases])
    assert [out for out, (_, pieces) in zip(once, cases, strict=True) if any(p in out for p in pieces)] == []
    assert redact(once) == once


def test_ordinary_text_is_left_alone(redact):
    lines = INNOCENT.splitlines()
    assert redact(lines) == lines


def test_repetitive_text_does_not_hang_it(redact):
    bait = [
        "password ",
        "token=",
        "://a:",
        "eyJ",
        "sk-",
        "-----BEGIN PRIVATE KEY-----",
        "curl ",
        "key: a",
        "1",
        "A.",
        "gotify://a/",
        "pover://a1b@",
        "network_key: [1, ",
        "mc alias set a ",
    ]
    texts = [word * (200_000 // len(word)) + "\nthe end" for word in bait]
    assert all(text.endswith("the end") for text in redact(texts))


def test_merlins_redaction_runs_as_well(home, redact):
    home.write("merlin/lib/redact.py", "def redact(text):\n    return text.replace('Rosebud', '[merlin]')\n")
    env = {"MERLIN_PATH": str(home.path / "merlin")}
    assert redact(["Rosebud password=Xy12345z"], env=env) == ["[merlin] password=[REDACTED]"]


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("wifi password:\nTr0ub4dor&3x", "Tr0ub4dor&3x"),
        ("\x1b[31mgh" + "p_" + "Zx81" * 9 + "\x1b[0m", "Zx81Zx81"),
        ("密码是gh" + "p_" + "Zx81" * 9 + "请保存", "Zx81Zx81"),
        ("Passwort: Tr0ub4dor&3x", "Tr0ub4dor&3x"),
        ("mot de passe : Tr0ub4dor&3x", "Tr0ub4dor&3x"),
        ("пароль: Tr0ub4dor&3x", "Tr0ub4dor&3x"),
        ("network_key:\n" + "".join(f"  - {200 + number}\n" for number in range(16)), "- 207"),
        ("root@pam!mon=1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed", "1b9d6bcd"),
    ],
)
def test_a_secret_that_is_joined_coloured_or_labelled_in_another_language_is_not_stored(home, text, secret):
    result = home.run("anna-clock", "add", "2090-01-01", text)
    assert (result.returncode, result.stderr, home.files_holding(secret)) == (0, "", [])
    assert "[REDACTED]" in home.git("show", "HEAD:clock/2090-01.md")
