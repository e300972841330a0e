//! `windlass import --all`: an installation for each chart that the survey finds, and the commands that move them over.

use super::{
    ImportArgs,
    holders::Holders,
    release,
    running::Running,
    script::{Script, State},
};
use crate::{
    api::{ControllerInstallation, InstallationSpec, names},
    chart::record::{HelmRecord, Place},
    cli::{
        shell::{layout::printable, output},
        survey,
    },
    cluster::Client,
    installer::{self, Inputs, Installer, helm},
    manifest::text::yaml,
    problem::{Problem, Result},
    survey::{Operator, Origin},
};
use serde_json::json;
use std::{collections::BTreeSet, io::Write, os::unix::fs::OpenOptionsExt, path::Path};

const SECRET_ENDING: &str = ".secret.yaml";

struct File {
    name: String,
    text: String,
    mode: u32,
}

pub async fn run(args: &ImportArgs, folder: &Path) -> Result<()> {
    let client = &args.helm.connection.client()?;
    let (fetcher, checkouts) = (&args.fetcher(Some(client)), &args.input.checkouts(None));
    let found = survey::take(client, fetcher, &args.helm.repository, args.helm.plain_http, None).await?;
    found.unread.iter().for_each(|unread| output::warn(&printable(&format!("cannot read {unread}"))));
    let inputs = Inputs { objects: &[], checkouts, client: Some(client), fetcher };
    let (own, mut others): (Vec<_>, Vec<_>) =
        found.operators.iter().partition(|one| one.installer == Installer::Windlass);
    others.sort_by_key(|one| (&one.name, &one.namespace));
    let mut taken = BTreeSet::from_iter(own.iter().map(|one| one.name.clone()));
    let (mut files, mut script, mut moved) = (Vec::new(), Script::new(args, folder)?, 0);
    for operator in &others {
        let name = free_name(operator, &others, &mut taken);
        let shown =
            String::from_iter(operator.namespace.iter().map(|namespace| format!("{namespace}/"))) + &operator.name;
        let mut holders = Holders::new(&name, &args.windlass_namespace);
        match spec(operator, &inputs, client, &mut holders).await {
            Ok((spec, state)) => {
                let own = files_of(&holders, spec)?;
                script.add(&name, operator, &state, own.iter().map(|file| &*file.name))?;
                files.extend(own);
                moved += 1;
            }
            Err(why) => output::warn(&printable(&format!("{shown} is left where it is: {why}"))),
        }
    }
    if moved == 0 {
        return Err(Problem::invalid("there is no operator that can be moved, so nothing is written"));
    }
    files.push(File { name: ".gitignore".into(), text: format!("*{SECRET_ENDING}\n"), mode: 0o644 });
    files.push(File { name: "move.sh".into(), text: script.text.clone(), mode: 0o755 });
    write_all(folder, &files)?;
    output::print(&script.text)?;
    let (folder, total) = (folder.display(), others.len());
    output::tell(&format!(
        "{folder} has installations for {moved} of {total} operators. Keep *{SECRET_ENDING} out of Git."
    ));
    output::tell(
        "Nothing has changed in the cluster. Once Windlass runs there, the commands, also in move.sh, move them over.",
    );
    Ok(())
}

fn free_name(operator: &Operator, all: &[&Operator], taken: &mut BTreeSet<String>) -> String {
    let is_shared = all.iter().filter(|other| other.name == operator.name).count() > 1;
    let with_namespace = format!("{}-{}", operator.name, operator.namespace.as_deref().unwrap_or_default());
    let numbered = (2..).map(|number| format!("{with_namespace}-{number}"));
    let mut names =
        (!is_shared).then(|| operator.name.clone()).into_iter().chain([with_namespace.clone()]).chain(numbered);
    names.find_map(|name| Some(names::fit(&name)).filter(|name| taken.insert(name.clone()))).unwrap_or_default()
}

/// Chart, version and values are those that run, whatever the installer has been asked for since.
async fn spec(
    operator: &Operator,
    inputs: &Inputs<'_>,
    client: &Client,
    holders: &mut Holders,
) -> Result<(InstallationSpec, State)> {
    if let Some(heir) = &operator.heir {
        return Err(Problem::invalid(format!("installation {heir} is taking it over; run the earlier move.sh again")));
    }
    let unknown = || Problem::invalid("its repository is not known; name that with --repository");
    let (mut release, record) = match &operator.origin {
        Origin::Helm(place) => {
            let record = deployed(client, place).await?;
            if record.is_of_flux() {
                return Err(Problem::invalid("Flux has installed it, and its HelmRelease cannot be seen here"));
            }
            let mut release = helm::upgrade(&record, operator.source.clone().ok_or_else(unknown)?)?;
            let login = "its Secret has your own login to the repository; replace that with one for the cluster";
            release.warnings.extend(release.charts.iter().any(|chart| chart.login.is_some()).then(|| login.into()));
            (release, Some(record))
        }
        Origin::Flux(place, object) => (installer::read(inputs, object).await?, Some(deployed(client, place).await?)),
        Origin::ArgoCd(object) if installer::is_release(object) => {
            if object["status"]["sync"]["status"] != "Synced" {
                return Err(Problem::invalid("its Application is not Synced, so a takeover would be an upgrade"));
            }
            (installer::read(inputs, object).await?, None)
        }
        _ if operator.installer == Installer::Olm => {
            return Err(Problem::invalid(
                "OLM must be stopped for that, and its pods restart; see Leaving OLM in the manual",
            ));
        }
        _ => {
            return Err(Problem::invalid(
                "it is no chart; import its release files with `import NAME -f FILE --adopt`",
            ));
        }
    };
    let version = operator.version.as_ref().ok_or_else(|| Problem::invalid("its installer has not deployed it"))?;
    // Flux adds a number to the version of a chart that it packs anew, and templates put that into labels.
    if operator.installer == Installer::Flux
        && version.split_once('+').is_some_and(|(_, build)| build.parse::<u32>().is_ok())
    {
        let why = "Flux has changed its chart for valuesFiles, so a takeover would be an upgrade; import its HelmRelease with -f";
        return Err(Problem::invalid(why));
    }
    for chart in &mut release.charts {
        (chart.source.version, chart.is_tag) = (version.clone(), false);
        if let Some(record) = &record {
            let Place { name, namespace, .. } = record.place();
            if (&record.chart.metadata.name, &namespace, Some(&name))
                != (&chart.source.chart, &release.namespace, chart.source.release_name.as_ref())
            {
                return Err(Problem::invalid("its installer is about to replace it with another chart or release"));
            }
        }
    }
    let state = State::of(&operator.origin, record.as_ref());
    let spec = release::spec(&mut release, record.map(Running::of).transpose()?, holders, inputs.fetcher).await?;
    release.warnings.iter().for_each(|warning| output::warn(&printable(&format!("{}: {warning}", operator.name))));
    Ok((spec, state))
}

async fn deployed(client: &Client, place: &Place) -> Result<HelmRecord> {
    let (last, _) = HelmRecord::before_upgrade(client, place).await?.ok_or_else(|| place.missing())?;
    let failed =
        Problem::invalid(format!("its last revision is {}, so a takeover would be an upgrade", last.info.status));
    if last.is_deployed() { Ok(last) } else { Err(failed) }
}

fn files_of(holders: &Holders, spec: InstallationSpec) -> Result<Vec<File>> {
    let (name, mut files) = (&holders.installation, Vec::new());
    let secrets = holders.secrets().map(yaml::write).collect::<Result<String>>()?;
    files.extend((!secrets.is_empty()).then(|| File {
        name: format!("{name}{SECRET_ENDING}"),
        text: secrets,
        mode: 0o600,
    }));
    let installation = json!(ControllerInstallation::new(name, spec));
    let open = holders.objects.iter().filter(|object| object["kind"] != "Secret").chain([&installation]);
    files.push(File { name: format!("{name}.yaml"), text: open.map(yaml::write).collect::<Result<_>>()?, mode: 0o644 });
    Ok(files)
}

/// No file is overwritten: it may have been edited, and after a move nothing else has what it holds.
fn write_all(folder: &Path, files: &[File]) -> Result<()> {
    let failed = |name: &str, error| Problem::invalid(format!("{}: {error}", folder.join(name).display()));
    let mut new = Vec::new();
    for file in files {
        match std::fs::read_to_string(folder.join(&file.name)) {
            Ok(old) if old == file.text || file.name == ".gitignore" && old.contains(&file.text) => {}
            Ok(_) => {
                return Err(failed(
                    &file.name,
                    "it exists with other content, so nothing is written; name a new folder".into(),
                ));
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => new.push(file),
            Err(error) => return Err(failed(&file.name, error.to_string())),
        }
    }
    std::fs::create_dir_all(folder).map_err(|error| failed("", error.to_string()))?;
    new.into_iter().try_for_each(|File { name, text, mode }| {
        let created = std::fs::File::options().write(true).create_new(true).mode(*mode).open(folder.join(name));
        created.and_then(|mut file| file.write_all(text.as_bytes())).map_err(|error| failed(name, error.to_string()))
    })
}
